"""Files as people save them give the clean file's rows, or a message with the place and the way out."""

import csv
import io

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from trainer.config.data import Dialect
from trainer.data.read import Request, Source
from trainer.errors import InputError


def to_csv(frame, **options):
    return frame.to_csv(index=False, **options)


def padded(frame):
    lines = csv.reader(io.StringIO(to_csv(frame)))
    return "".join(" , ".join('"' + cell.replace('"', '""') + '"' for cell in line) + " \n" for line in lines)


def grouped(frame, marks):
    table = str.maketrans(",.", marks)
    return frame.assign(
        amount=[f"{value:,.2f}".translate(table) for value in frame.amount],
        visits=[f"{value:,}".translate(table) for value in frame.visits],
    )


WAYS = {
    "semicolons": lambda frame: to_csv(frame, sep=";"),
    "tabs": lambda frame: to_csv(frame, sep="\t"),
    "bars": lambda frame: to_csv(frame, sep="|"),
    "decimal commas": lambda frame: to_csv(frame, sep=";", decimal=","),
    "quoted decimal commas": lambda frame: to_csv(frame, decimal=","),
    "thousands commas": lambda frame: to_csv(grouped(frame, ",.")),
    "thousands points": lambda frame: to_csv(grouped(frame, ".,"), sep=";", decimal=","),
    "thousands spaces": lambda frame: to_csv(grouped(frame, "\u202f,"), sep=";", decimal=","),
    "currency": lambda frame: to_csv(frame.assign(amount=[f"${value}" for value in frame.amount])),
    "all quoted": lambda frame: to_csv(frame, quoting=csv.QUOTE_ALL),
    "spaces round quotes": padded,
    "windows lines": lambda frame: to_csv(frame).replace("\n", "\r\n"),
    "old mac lines": lambda frame: to_csv(frame).replace("\n", "\r"),
    "no last newline": lambda frame: to_csv(frame).rstrip(),
    "byte-order mark": lambda frame: to_csv(frame).encode("utf-8-sig"),
    "utf-16": lambda frame: to_csv(frame, sep="\t").encode("utf-16"),
    "latin-1": lambda frame: to_csv(frame).encode("latin-1"),
    "decomposed accents": lambda frame: to_csv(frame).replace("ö", "o\u0308"),
    "title": lambda frame: 'Sales by day; "final", 2024\n\n' + to_csv(frame),
    "padded title": lambda frame: "Sales,,,,,,,\n,,,,,,,\n" + to_csv(frame),
    "excel hint": lambda frame: "sep=;\n" + to_csv(frame, sep=";"),
    "blank rows": lambda frame: to_csv(frame).replace(",no\n", ",no\n\n  \n,,,,,,,\n") + ",,,,,,,\n" * 200,
    "trailing delimiter": lambda frame: to_csv(frame).replace(",no\n", ",no,\n").replace(",yes\n", ",yes,\n"),
    "NA": lambda frame: to_csv(frame, na_rep="NA"),
    "question marks": lambda frame: to_csv(frame, na_rep=" ?"),
    "joined files": lambda frame: to_csv(frame[:30]) + to_csv(frame[30:]),
    "row numbers": lambda frame: frame.to_csv(),
}


@pytest.mark.parametrize("way", WAYS)
def test_same_rows_as_the_clean_file(fit, save, encode, shop, way, request):
    clean, path = fit(shop, validation=0.2), save(WAYS[way](shop))
    rows = encode(clean, path, labelled=True)
    np.testing.assert_array_equal(rows.numbers, encode(clean, shop).numbers)
    np.testing.assert_array_equal(rows.categories, encode(clean, shop).categories)
    request.getfixturevalue("small_chunks")
    assert fit(path, validation=0.2).fingerprint == clean.fingerprint


@settings(max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    rows=st.lists(st.tuples(*[st.text('ab1 ",;\t\né漢', max_size=5)] * 2), min_size=1, max_size=12),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block=st.integers(8, 100),
)
def test_cells_survive_any_quoting_and_block_size(save, monkeypatch, rows, delimiter, quoting, block):
    monkeypatch.setattr("trainer.data.read.lines.BLOCK_BYTES", block)
    csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows(
        [("a", "y", "b"), *((first, "1", second) for first, second in rows)]
    )
    source = Source(save(text.getvalue().encode("utf-8-sig")), Request(Dialect(), ["y"], "y"))
    found = [(row["a"] or "", row["b"] or "") for chunk in source.chunks() for row in chunk.table.to_pylist()]
    assert found == rows


def test_no_header(fit, save, encode, shop):
    names, clean = list(shop.columns), fit(shop)
    for text in (to_csv(shop, header=False), "A title\n" + to_csv(shop, header=False), to_csv(shop)):
        dataset = fit(save(text), columns=names)
        assert dataset.fingerprint == clean.fingerprint
    for text in (to_csv(shop[names[:-1]], header=False), to_csv(shop[names[::-1]], sep=";")):
        np.testing.assert_array_equal(encode(dataset, save(text)).numbers, clean.train.open().numbers)
    with pytest.raises(InputError, match=r"data\.columns"):
        fit(save(to_csv(shop, header=False)))
    with pytest.raises(InputError, match=r"8 cells in a row, but data\.columns names 3"):
        fit(save(to_csv(shop, header=False)), columns=["a", "b", "y"])


@pytest.mark.parametrize(
    "text", ["x::y\n1::2\n3::5.5\n", "# x  y\n  1   2\n3\t5.5 \n", "Notes\n\nData: x y\n1 2\n3 5.5"]
)
def test_other_delimiters(fit, save, text):
    rows = fit(save(text), numeric="raw", task="regression").train.open()
    assert (rows.numbers.ravel().tolist(), rows.target.tolist()) == ([1, 3], [2, 5.5])


def test_quotes_inside_unquoted_cells_are_text(fit, save):
    dataset = fit(save('size\ty\n5" disk\t1\n"big" one\t0\n"open\t1\n3" disk\t0\n'))
    assert set(dataset.encoder.columns[0].values) == {'5" disk', '"big" one', '"open', '3" disk'}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,a", "2 cells where there are 3 columns"),
        ("1,a,0,9", "4 cells where there are 3 columns"),
        ('1,a,"0', "a quote is opened and never closed"),
        ("oops,a,0", "column 'x': 'oops' is not a number"),
        ("x,c,y", "is not a number"),
        ("inf,a,0", r"column 'x'.*data\.missing"),
        ('"2,5",a,0', r"column 'x'.*data\.decimal"),
    ],
)
@pytest.mark.parametrize("after", ["", "\n1.5,b,1\n"])
def test_a_bad_row_is_named_by_its_line(fit, save, small_chunks, row, message, after):
    good = "".join(f'{place}.5,"a\nb",{place % 2}\n\n' for place in range(100))
    with pytest.raises(InputError, match=rf"bad\.csv, line 303.*{message}"):
        fit(save(f"Title\nx,c,y\n{good}{row}{after}", "bad.csv"))


def test_an_unclear_decimal_mark_is_asked_for(fit, save):
    path = save("x;y\n1,234;0\n5,678;1\n12;1\n")
    with pytest.raises(InputError, match=r"line 2.*'1,234'.*data\.decimal"):
        fit(path)
    assert fit(path, decimal=",", numeric="raw").train.open().numbers.ravel().tolist() == [1.234, 5.678, 12]
    assert fit(path, decimal=".", numeric="raw").train.open().numbers.ravel().tolist() == [1234, 5678, 12]


@pytest.mark.parametrize(
    ("text", "value"),
    [("12%", 0.12), ("\u22123", -3), ("(5.5)", -5.5), ("5.5-", -5.5), ("1'234.5", 1234.5), ("1,23,456.5", 123456.5)],
)
def test_ways_to_write_a_number(fit, save, text, value):
    assert fit(save(f"x\ty\n{text}\t0\n 1e3\t1\n"), numeric="raw").train.open().numbers.ravel().tolist() == [value, 1e3]


def test_an_accent_far_down_shows_the_encoding(fit, save, small_chunks):
    dataset = fit(save(("c,y\n" + "a,0\n" * 1000 + "café,1\n" * 2).encode("cp1252")))
    assert dataset.encoder.columns[0].values == ["a", "café"]


def test_a_named_encoding_also_serves_prediction(fit, save, encode):
    text = "город,y\nМосква,0\nКиев,1\n"  # noqa: RUF001
    dataset = fit(save(text.encode("cp1251")), encoding="cp1251")
    for encoding in ("cp1251", "utf-8"):
        assert encode(dataset, save(text.encode(encoding))).categories.ravel().tolist() == [2, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "has no rows"),
        ("x,y\n1,\n2,\n", "no rows with a value in the target"),
        ("x,x,y\n1,2,3\n", "2 columns named 'x'"),
        (bytes(range(256)), "encoding"),
        (",".join(f"x{place}" for place in range(30_000)) + ",y\n", "limit is 20,000"),
        ("x,y\n" + "a" * 2_000_000 + ",1\nb,0\n", r"line 2.*limit of 1 MiB.*data\.ignore"),
        ("x,y\n" + "a" * 20_000_000, "line 2.*limit of 16 MiB"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_what_cannot_be_read(fit, save, content, message):
    with pytest.raises(InputError, match=message):
        fit(save(content))


def test_a_row_of_totals_is_passed_over(fit, save, shop, small_chunks):
    dataset = fit(save(to_csv(shop.assign(city="Oslo")) + ",,,,,,,\n1,2,,Total,,,,no\n,,,,,,,\n"))
    assert len(dataset.train) == len(shop) and "line 83, which is a row of totals" in dataset.notes[-1]
    assert len(fit(save("sex,y\n" + "F,1\nM,2\nTotal,3\n" * 3)).train) == 9


def test_a_row_that_may_be_data_is_not_taken_for_the_header(fit, save):
    assert len(fit(save("0,1\n" + "0,1\n1,0\n" * 3), target="1").train) == 6


def test_points_that_may_group_thousands(fit, save):
    path = save("x;y\n950;0\n1.234;1\n")
    with pytest.raises(InputError, match=r"line 3: '1\.234'.*data\.decimal"):
        fit(path)
    assert fit(path, decimal=",", numeric="raw").train.open().numbers.tolist() == [[950], [1234]]


def test_only_a_guessed_encoding_is_reported(fit, save, shop):
    for encoding, named, reported in [("utf-8", None, False), ("cp1252", None, True), ("cp1252", "cp1252", False)]:
        notes = fit(save(to_csv(shop).encode(encoding)), encoding=named).notes
        assert any("Windows-1252" in note for note in notes) == reported


def test_a_file_cut_off_inside_its_last_label(fit, save):
    path = save("x,y\n" + "1,yes\n2,no\n" * 30 + "1,ye")
    with pytest.raises(InputError, match="'ye' once, and 'yes' often"):
        fit(path)
    assert fit(path, task="multiclass").encoder.classes == ["no", "ye", "yes"]
