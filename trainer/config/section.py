"""What every section of the config shares."""

import os
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationInfo, field_validator


def as_text(value: Any) -> Any:
    """Python callers name a label or a column `1` or `True`, and a file with a Path."""
    return str(value) if isinstance(value, int | float | os.PathLike) else value


def as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple | set) else [] if value is None else [value]


Text = Annotated[str, BeforeValidator(as_text)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_not_one(cls, value: Any) -> Any:
        """Pydantic would read `early_stopping: true` as 1. As text, only a number's field refuses it."""
        return "True" if value is True else value

    @field_validator("*", mode="before")
    @classmethod
    def _empty_mapping(cls, value: Any, info: ValidationInfo) -> Any:
        """YAML reads a heading whose lines are all commented out as null."""
        return {} if value is None and cls.model_fields[str(info.field_name)].default_factory else value
