"""Every format and every way of naming files gives the same rows."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from trainer.config import DataConfig
from trainer.data import check_sources
from trainer.errors import InputError


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("shop.csv", content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "compress", [gzip.compress, bz2.compress, lzma.compress, zipped, lambda text: pa.compress(text, "zstd", True)]
)
def test_compressed_files(fit, save, shop, compress):
    content = compress(shop.to_csv(index=False).encode())
    assert fit(save(content, "shop")).fingerprint == fit(shop).fingerprint
    with pytest.raises(InputError, match=r"cut off|archive"):
        fit(save(content[:-40], "cut"))


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame, save: save(frame.to_parquet()),
        lambda frame, save: save(frame.set_axis(np.arange(len(frame)) ** 2).to_parquet()),
        lambda frame, save: save(frame.to_json(orient="records", lines=True, date_format="iso")),
        lambda frame, save: pl.from_pandas(frame),
        lambda frame, save: pl.from_pandas(frame).with_columns(pl.col("city").cast(pl.Categorical)),
        lambda frame, save: pa.Table.from_pandas(frame).to_reader(7),
        lambda frame, save: frame.astype({"city": "category", "visits": "Int64", "zip": object}),
        lambda frame, save: frame.assign(day=frame.day.dt.tz_localize("Asia/Tokyo")),
        lambda frame, save: frame.assign(day=frame.day.dt.date),
    ],
)
def test_formats_agree_in_training_and_prediction(fit, save, encode, shop, convert):
    expected = fit(save(shop.to_csv(index=False)))
    assert fit(convert(shop, save)).fingerprint == expected.fingerprint
    rows = encode(expected, convert(shop, save))
    np.testing.assert_array_equal(rows.numbers, expected.train.open().numbers)
    np.testing.assert_array_equal(rows.categories, expected.train.open().categories)


def test_parts_in_a_folder_a_glob_or_a_list(fit, save, shop, tmp_path):
    first = save(shop[:30].to_csv(index=False), "parts/0.csv")
    second = save(shop[30:][shop.columns[::-1]].to_parquet(), "parts/licences-2.parquet")
    for name in ("_SUCCESS", ".0.csv.crc", "README.md", "LICENSE"):
        save("not data", f"parts/{name}")
    save("", "parts/2.csv")
    expected = fit(shop, validation=0.2).fingerprint
    for source in (tmp_path / "parts", tmp_path / "parts/*", [first, second]):
        assert fit(source, validation=0.2).fingerprint == expected


def test_partition_folders_become_columns(fit, shop, tmp_path):
    pq.write_to_dataset(pa.Table.from_pandas(shop), tmp_path / "lake", partition_cols=["y", "city"])
    dataset = fit(tmp_path / "lake")
    assert dataset.train.open().target.sum() == (shop.y == "yes").sum()
    assert set(dataset.encoder.columns[-1].values) == set(shop.city)


def test_a_part_that_lacks_a_column_is_named(fit, save, shop):
    parts = [save(shop.to_csv(index=False)), save(shop.drop(columns="rate").to_csv(index=False), "short.csv")]
    with pytest.raises(InputError, match=r"short\.csv has no column 'rate'"):
        fit(parts)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train": "/no/such/file.csv"}, "no data file at /no/such/file.csv"),
        ({"train": "ftp://localhost/a.csv"}, "only local paths and s3"),
        ({"target": "Y"}, r"no column 'Y' \(data.target\). Did you mean 'y'"),
        ({"ignore": ["zipp"]}, r"data.ignore.*Did you mean 'zip'"),
        ({"features": {"q*": "numeric"}}, "data.features"),
        ({"weight": "w"}, "data.weight"),
        ({"validation": {"last": 0.1, "by": "time"}}, "data.validation"),
    ],
)
def test_mistakes_in_paths_and_headers_are_found_early(save, shop, settings, message):
    with pytest.raises(InputError, match=message):
        check_sources(DataConfig(**{"train": save(shop.to_csv(index=False)), "target": "y"} | settings))


def test_a_cut_off_parquet_file(fit, save, shop):
    with pytest.raises(InputError, match="cut off"):
        fit(save(shop.to_parquet()[:-100]))


def test_json_keys_may_be_nested_absent_or_late(fit, save, small_chunks, monkeypatch):
    monkeypatch.setattr("trainer.data.read.lines.HEAD_BYTES", 100)
    lines = [f'{{"user": {{"age": {row % 7}}}, "y": {row % 2}}}' for row in range(300)]
    lines += [f'{{"late": {row % 3}, "y": {row % 2}}}' for row in range(100)]
    columns = {column.name: column for column in fit(save("\n".join(lines))).columns}
    assert (columns["user.age"].missing, columns["late"].missing) == (0.25, 0.75)


def test_json_keeps_long_ids_apart(fit, save):
    lines = [f'{{"id": {10**19 + row % 3}, "y": {row % 2}}}' for row in range(30)]
    assert len(fit(save("\n".join(lines))).encoder.columns[0].values) == 3


@pytest.mark.parametrize("line", ['{"x": 1, "y"', "[1, 2]", '{"x": ' + "[" * 100_000 + "]" * 100_000 + "}"], ids=len)
def test_a_bad_json_line_is_named(fit, save, line):
    with pytest.raises(InputError, match="line 4"):
        fit(save('{"x": 1, "y": 0}\n\n{"x": 2, "y": 1}\n' + line))


def test_a_pandas_column_of_numbers_and_words(fit):
    frame = pd.DataFrame({"x": [1, "a", None, 1.0, "a", "b"], 7: [0, 1] * 3})
    assert fit(frame, target=7).encoder.columns[0].values == ["1", "a", "", "b"]


def test_libsvm_agrees_with_scikit_learn(fit, encode, save, tmp_path, small_chunks):
    from scipy.sparse import random_array
    from sklearn.datasets import dump_svmlight_file

    matrix = (random_array((200, 1_000_000), density=3e-6, rng=0) * 9).tocsr()
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    labels = np.arange(200) % 2 * 2 - 1
    dump_svmlight_file(matrix, labels, str(tmp_path / "rows"), comment="by a test", query_id=np.arange(200))
    dataset = fit(tmp_path / "rows", target="label", numeric="raw")
    rows = dataset.train.open()
    np.testing.assert_array_equal(rows.bags["features"].offsets, matrix.indptr)
    np.testing.assert_array_equal(rows.bags["features"].indices, matrix.indices)
    np.testing.assert_allclose(rows.bags["features"].values, matrix.data)
    np.testing.assert_array_equal(rows.target, labels > 0)
    assert sum(file.stat().st_size for file in dataset.train.folder.iterdir()) < 20_000

    unlabelled = encode(dataset, save("3:1 2000000:1\n4:2\n")).bags["features"]
    assert (unlabelled.offsets.tolist(), unlabelled.indices.tolist()) == ([0, 1, 2], [3, 4])


def test_libsvm_values_are_scaled_by_their_largest(fit, save):
    bags = fit(save("1 1:100 2:0.5\n0 1:-400 3:2\n"), target="label").train.open().bags["features"]
    assert bags.values.tolist() == [0.25, 0.5, -1, 1]


def test_libsvm_with_blanks_comments_and_bare_rows(fit, save):
    dataset = fit(save("1  1:1\t2:.5 \n\n  0\n# note\n3:1\n0 qid:4 3:1 # 4:1\n"), target="label")
    rows = dataset.train.open()
    assert [part.tolist() for part in rows.bags["features"]] == [[0, 2, 2, 3], [1, 2, 3], [1, 0.5, 1]]
    assert rows.target.tolist() == [1, 0, 0] and "1 row with no value" in dataset.notes[-1]


BAD_ROWS = ["1 3:", "1 :3", "1 3:1 4", "1 0 3:1", "1 3:1:2", "1 -3:1", "1 3.5:1", "1 3:x", "1 3: 1"]


@pytest.mark.parametrize(
    ("row", "message"), [("1 9999999999:1", "line 31.*limit")] + [(row, "line 31: not a LIBSVM") for row in BAD_ROWS]
)
def test_a_bad_libsvm_row_is_named(fit, save, row, message):
    with pytest.raises(InputError, match=message):
        fit(save("1 1:1\n0 2:1\n" * 15 + row), target="label")


@pytest.mark.slow
def test_s3(fit, shop, s3):
    s3.put_object(Bucket="lake", Key="shop/0.csv.gz", Body=gzip.compress(shop[:30].to_csv(index=False).encode()))
    s3.put_object(Bucket="lake", Key="shop/1.parquet", Body=shop[30:].to_parquet())
    s3.put_object(Bucket="lake", Key="shop/_SUCCESS", Body=b"done")

    assert fit("s3://lake/shop/").fingerprint == fit("s3://lake").fingerprint == fit(shop).fingerprint
    assert len(fit("s3://lake/shop/*.parquet").train) == len(fit("s3://lake/shop/1.parquet").train) == 50
    s3.put_object(Bucket="lake", Key="shop/1.parquet", Body=shop[40:].to_parquet())
    assert len(fit("s3://lake/shop/1.parquet").train) == 40
    for address in ("s3://lake/absent.csv", "s3://absent/a.csv"):
        with pytest.raises(InputError, match=address):
            fit(address)
