"""The saved encoder, the rows that it streams, and the files that predictions go to."""

import csv
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from trainer import config
from trainer.data import Encoder, batches, prepare, starter_config, write
from trainer.errors import InputError


@pytest.fixture
def everything(shop):
    rows = np.arange(len(shop))
    return shop.assign(
        amount=shop.amount**3,
        review=[f"Order {row} came {'very ' * (row % 3)}late!" for row in rows],
        tags=[["a", "b", "c"][: row % 4] for row in rows],
        shape=[[row / 2, -1.0 * row] for row in rows],
    )


def assert_same_rows(found, expected):
    for name in ("numbers", "categories"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), strict=True)
    assert list(found.bags) == list(expected.bags)
    for name, bags in expected.bags.items():
        for ours, theirs in zip(found.bags[name], bags, strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


def test_a_saved_encoder_is_the_same(fit, everything, tmp_path):
    encoder = fit(everything, features={"zip": "hashed"}).encoder
    encoder.save(path := tmp_path / "encoder.json")
    assert Encoder.load(path) == encoder
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))
    with pytest.raises(InputError, match="newer shardgrad"):
        Encoder.load(path)
    path.write_text('{"version": 1, "columns": 3}')
    with pytest.raises(InputError, match="damaged"):
        Encoder.load(path)


@pytest.mark.parametrize("numeric", ["auto", "standard", "raw"])
@pytest.mark.parametrize("as_text", [[], ["visits", "day", "member"]])
def test_records_are_encoded_as_frames_are(fit, everything, numeric, as_text):
    dataset = fit(everything, numeric=numeric, precision="float32", features={"zip": "hashed"})
    records = everything.astype(dict.fromkeys(as_text, str)).to_dict("records")
    expected = dataset.train.open()
    assert_same_rows(dataset.encoder.encode_records(records), expected)
    assert_same_rows(dataset.encoder.encode_records(records[5:6]), expected.filter(np.arange(len(records)) == 5))


def test_sparse_records(fit, save):
    dataset = fit(save("1 1:4 3:1\n0 2:1\n"), target="label")
    records = [{"features": {1: 4, 3: 1.0, 99: 1}}, {"features": {2: 1}}]
    assert_same_rows(dataset.encoder.encode_records(records), dataset.train.open())
    assert len(dataset.encoder.encode_records(records * 200)) == 400


def test_mistakes_in_records(fit, shop):
    encoder, record = fit(shop).encoder, shop.to_dict("records")[0]
    assert np.isfinite(encoder.encode_records([dict.fromkeys(record)]).numbers).all()
    with pytest.raises(InputError, match="record 2, column 'rate': 'high' is not a number"):
        encoder.encode_records([record, record | {"rate": "high"}])
    record["Rate"] = record.pop("rate")
    with pytest.raises(InputError, match=r"no 'rate'.*Did you mean 'Rate'"):
        encoder.encode_records([record])


def test_one_row_for_each_input_row_in_order(fit, save, small_chunks):
    encoder = fit(save("x,z,y\n1,2,0\n3,4,1\n"), numeric="raw").encoder
    path = save("id,y,z,x\n" + "".join(f"0{row},,1,{row}\n" for row in range(300)) + ",,,\n07,new,1,7\n,,,\n")
    parts = list(batches(encoder, path, labelled=False, keep=["id"]))
    assert len(parts) > 3
    assert np.concatenate([rows.numbers[:, 0] for rows, _ in parts]).tolist() == [*range(300), 2, 7]
    assert pa.concat_tables(kept for _, kept in parts)["id"].to_pylist()[-3:] == ["0299", None, "07"]
    with pytest.raises(InputError, match="no column 'z'"):
        batches(encoder, save("x,y\n1,0\n"), labelled=False)


def test_csv_guards_formulas_and_nothing_else(tmp_path):
    texts = ["=1+1", "@x", " -a", "+1", "-2.5", 'a,"b"\nc', "", None]
    table = pa.table({"=name": texts, "number": [-1.5] * 8})
    assert write([table, table], tmp_path / "out.csv") == 7
    with (tmp_path / "out.csv").open(newline="") as file:
        names, numbers = zip(*csv.reader(file), strict=True)
    assert list(names) == ["'=name", *["'=1+1", "'@x", "' -a", "+1", "-2.5", 'a,"b"\nc', "", ""] * 2]
    assert set(numbers) == {"number", "-1.5"}


def test_other_outputs(tmp_path, capfd):
    table = pa.table({"prediction": ["=a", "b"], "probability": [0.1, 1 / 3]})
    assert write([table, table], tmp_path / "out.parquet") == 0
    assert pq.read_table(tmp_path / "out.parquet") == pa.concat_tables([table, table])
    write([table], tmp_path / "out.tsv.gz")
    assert pd.read_csv(tmp_path / "out.tsv.gz", sep="\t").probability.tolist() == [0.1, 1 / 3]
    write([table[1:]], None)
    assert capfd.readouterr().out == "prediction,probability\nb,0.3333333333333333\n"
    with pytest.raises(InputError, match="format"):
        write([table], tmp_path / "out.xlsx")


def test_a_failure_keeps_the_old_file(save, tmp_path):
    def tables():
        yield from [pa.table({"prediction": [1]})] * 9
        raise InputError("a bad row")

    path = save("old", "out.csv")
    with pytest.raises(InputError, match="a bad row"):
        write(tables(), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_the_starter_config_changes_nothing(fit, save, everything):
    odd = {"amount": "a: b # c", "visits": "two\nlines", "rate": "[rate]*", "zip": "null", "member": "<<"}
    frame = everything.rename(columns=odd).assign(id=range(len(everything)), no="constant")
    path = save(frame.to_csv(index=False, date_format="%d/%m/%Y"))
    text = starter_config(path, "y")
    data = config.load(save(text, "config.yaml")).data
    assert prepare(data, seed=0, precision="float64").encoder == fit(path, validation=0.1).encoder
    assert data.ignore == ["id", "no"] and "city: categorical  # none missing, 6 distinct" in text


def test_the_starter_config_keeps_what_settles_the_file(fit, save, shop):
    path, names = save(shop.to_csv(index=False, header=False)), list(shop.columns)
    text = starter_config(path, "y", [f"data.columns={names}", "data.features.zip={type: categorical, min_count: 30}"])
    expected = fit(path, columns=names, features={"zip": {"type": "categorical", "min_count": 30}}, validation=0.1)
    assert prepare(config.load(save(text, "config.yaml")).data, seed=0, precision="float64").encoder == expected.encoder
    with pytest.raises(InputError, match="only the keys"):
        starter_config(path, "y", ["training.epochs=3"])
