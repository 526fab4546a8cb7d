"""What `submit` works out before it talks to a cluster."""

import io
import zipfile

import pytest

from trainer.cluster.jobs import package
from trainer.cluster.jobs.gateway import find
from trainer.config import load
from trainer.data import prepare
from trainer.errors import InputError


def unpacked(config, folder, **options):
    zipfile.ZipFile(io.BytesIO(package.pack([config], **options).archive)).extractall(folder)
    return load(folder / "0.yaml")


@pytest.mark.parametrize("train", ["parts", "parts/*/*.csv", "parts/region=n/a [1].csv"])
def test_a_shipped_job_sees_the_same_rows(tmp_path, train):
    for region, start in (("n", 0), ("s", 50)):
        (part := tmp_path / "parts" / f"region={region}").mkdir(parents=True)
        (part / "a [1].csv").write_text("x,007\n" + "".join(f"{n / 7},{n % 2}\n" for n in range(start, start + 50)))
    config = load({"output": "here", "data": {"train": tmp_path / train, "target": "007"}})
    shipped = unpacked(config, tmp_path / "job", ship=True, same_disk=False)
    assert shipped.output is None and all(path.startswith(str(tmp_path / "job")) for path in shipped.data.train)
    here, there = (prepare(each.data, seed=0, precision="float32") for each in (config, shipped))
    assert (here.fingerprint, here.columns) == (there.fingerprint, there.columns)


def test_big_data_is_read_in_place_or_refused_with_the_way_out(tmp_path, write_churn, monkeypatch):
    config = load(write_churn(tmp_path))
    monkeypatch.setattr(package, "MAX_BYTES", 100)
    assert unpacked(config, tmp_path / "job", ship=True, same_disk=True).data.train == config.data.train
    with pytest.raises(InputError, match=r"s3://.*--in-place"):
        package.pack([config], ship=True, same_disk=False)


@pytest.mark.parametrize(
    ("address", "url"),
    [
        ("https://head.example/ray/", "https://head.example/ray"),
        ("head", "http://head:8265"),
        ("head:6379", "http://head:8265"),
        ("ray://head:10001", "http://head:8265"),
        ("[::1]:9000", "http://[::1]:9000"),
    ],
)
def test_ray_address_names_the_cluster(monkeypatch, address, url):
    monkeypatch.setenv("RAY_ADDRESS", address)
    assert find(None) == url
