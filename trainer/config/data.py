"""The `data` section: where the rows are, how the files are written and what the columns mean."""

import codecs
import unicodedata
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    PlainValidator,
    Tag,
    field_validator,
    model_validator,
)

from trainer.config.section import Section, Text, as_list, as_text

FeatureType = Literal["numeric", "categorical", "hashed", "text", "datetime", "vector", "list"]
MAX_BUCKETS = 2**27
INVISIBLE = {0xA0: " ", 0x202F: " ", 0x200B: "", 0xFEFF: ""}
IN_MEMORY = "<data frame>"  # what a saved config says in place of data that came from Python


def is_frame(value: Any) -> bool:
    """pandas, Polars and Arrow data all offer the Arrow stream interface."""
    return hasattr(value, "__arrow_c_stream__")


def clean_name(name: object) -> str:
    """Without the differences that nobody sees: blanks around it, kinds of space, and how accents are stored."""
    return unicodedata.normalize("NFC", str(name).translate(INVISIBLE).strip())


def _source(value: Any) -> Any:
    if is_frame(value):
        return value
    many = isinstance(value, list | tuple)
    paths = [as_text(path) for path in (value if many else [value])]
    if not paths or not all(isinstance(path, str) and path for path in paths):
        raise ValueError("should be a file, a glob, a folder, a list of them, or pandas, Polars or Arrow data")
    return paths if many else paths[0]


def _number(value: Any) -> Any:
    """Scalars under `data` arrive as text, so that names and labels stay as written."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


Source = Annotated[Any, PlainValidator(_source, json_schema_input_type=str | list[str])]
Name = Annotated[Text, AfterValidator(clean_name)]
Names = Annotated[list[Name], BeforeValidator(as_list)]
Count = Annotated[int, BeforeValidator(_number)]


class Feature(Section):
    type: FeatureType = Field(description="How the column is encoded.")
    buckets: Count | None = Field(
        default=None, ge=1, le=MAX_BUCKETS, description="hashed, text, list: indices to hash into."
    )
    min_count: Count | None = Field(default=None, ge=1, description="categorical: rarer values share one index.")
    shape: list[Annotated[int, Field(ge=1)]] | None = Field(default=None, description="vector: the shape of one value.")
    format: Text | None = Field(
        default=None, description="datetime: day first, month first, unix, unix_ms or a pattern such as %y%m%d%H."
    )
    separator: Text | None = Field(default=None, min_length=1, description="list: what stands between items in a cell.")

    @model_validator(mode="before")
    @classmethod
    def _type_alone(cls, value: Any) -> Any:
        return {"type": value} if isinstance(value, str) else value

    @field_validator("format")
    @classmethod
    def _known_format(cls, form: str | None) -> str | None:
        if form and "%" not in form and form not in ("day first", "month first", "unix", "unix_ms"):
            raise ValueError("should be `day first`, `month first`, `unix`, `unix_ms` or a pattern such as %y%m%d%H")
        return form

    @model_validator(mode="after")
    def _options_suit_the_type(self) -> Self:
        owners = {
            "buckets": ("hashed", "text", "list"),
            "min_count": ("categorical",),
            "shape": ("vector",),
            "format": ("datetime",),
            "separator": ("list",),
        }
        for option, types in owners.items():
            if getattr(self, option) is not None and self.type not in types:
                raise ValueError(f"`{option}` is for the type {' or '.join(types)}, not {self.type}")
        return self


class Split(Section):
    fraction: float | None = Field(default=None, gt=0, lt=1, description="The share of rows, or of groups, held out.")
    group: Name | None = Field(default=None, description="Rows that agree in this column stay on one side.")
    last: float | None = Field(default=None, gt=0, lt=1, description="The share of rows held out from the end.")
    by: Name | None = Field(
        default=None, description="The time or number that orders rows for `last`; else file order."
    )

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = {key for key, value in self if value is not None}
        if given not in ({"fraction"}, {"fraction", "group"}, {"last"}, {"last", "by"}):
            raise ValueError("should be {last: 0.1, by: COLUMN} or {fraction: 0.1, group: COLUMN}")
        return self


def _validation_form(value: Any) -> str:
    if isinstance(value, dict | Split):
        return "[split]"
    return "[share]" if value is None or isinstance(_number(value), int | float) else "[files]"


Validation = Annotated[
    Annotated[float, Field(ge=0, lt=1), Tag("[share]")]
    | Annotated[Split, Tag("[split]")]
    | Annotated[Source, Tag("[files]")],
    Discriminator(_validation_form),
]


class Dialect(Section):
    """How files are written. Each key is needed only where a file leaves it open."""

    format: Literal["csv", "parquet", "jsonl", "libsvm"] | None = Field(
        default=None, description="The file format; by default found from the file's ending and content."
    )
    columns: Names | None = Field(default=None, description="Column names, for a file without a header.")
    delimiter: Text | None = Field(
        default=None, min_length=1, description="What separates cells; a space means any blanks."
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark of numbers written as text.")
    encoding: Text | None = Field(default=None, description="The text encoding, if not Unicode or Windows-1252.")
    skip_rows: Count | None = Field(default=None, ge=0, description="Lines to pass over at the top of each text file.")
    missing: Names = Field(default=[], description="Further values that mean missing, such as -200.")

    @field_validator("delimiter")
    @classmethod
    def _tab(cls, delimiter: str | None) -> str | None:
        if delimiter and set(delimiter) & set('"\r\n'):
            raise ValueError("should hold no quote or line break")
        return "\t" if delimiter in ("\\t", "tab") else delimiter

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "ascii")  # refuses codecs that are not for text, such as hex
            return encoding and codecs.lookup(encoding).name
        except LookupError:
            raise ValueError("should be an encoding that Python knows, such as cp1251 or shift_jis") from None


class DataConfig(Dialect):
    train: Source = Field(description="A file, glob, folder, list or s3:// URI: CSV, Parquet, JSON Lines or LIBSVM.")
    validation: Validation = Field(
        default=0.1,
        description="A fraction, files, {last: 0.1, by: COLUMN} or {fraction: 0.1, group: COLUMN}; 0 for none.",
    )
    test: Source | None = Field(default=None, description="Files scored once, at the end.")
    target: Name = Field(description="The column to predict. LIBSVM files call it `label`.")
    task: Literal["binary", "multiclass", "regression"] | None = Field(
        default=None,
        description="By default two values are binary; text or up to 20 integers multiclass; else regression.",
    )
    labels: dict[Name, Name] = Field(default_factory=dict, description="Other spellings of a label, and the label.")
    positive: Name | None = Field(
        default=None, description="binary: the class that `probability` is for; default the last."
    )
    weight: Name | None = Field(default=None, description="A column with each row's weight.")
    ignore: Names = Field(default=[], description="Columns to leave out; glob patterns work.")
    numeric: Literal["auto", "standard", "raw"] = Field(
        default="auto",
        description="auto: robust to outliers; standard: centred and scaled; raw: as written, the target too.",
    )
    features: dict[Name, Feature] = Field(
        default_factory=dict, description="Types by column name or glob pattern; other columns are inferred."
    )

    def dialect(self) -> Dialect:
        return Dialect(**{key: getattr(self, key) for key in Dialect.model_fields})
