import gc
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import trainer
from trainer.config import DataConfig
from trainer.data import prepare
from trainer.errors import InputError


@pytest.fixture(autouse=True)
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDGRAD_CACHE", str(tmp_path / "cache"))
    return lambda: sorted((tmp_path / "cache/data").iterdir())


def was_read(path, seed=0, **settings):
    calls = []
    data = DataConfig(train=path, target="y", **settings)
    prepare(data, seed=seed, precision="float32", progress=lambda *call: calls.append(call))
    return bool(calls)


def test_reused_until_the_file_or_the_config_changes(save, shop):
    path = save(shop.to_csv(index=False), "shop.csv")
    assert was_read(path) and not was_read(path)
    assert was_read(path, seed=1) and was_read(path, numeric="standard")
    save(shop[::-1].to_csv(index=False), "shop.csv")
    assert was_read(path)


def test_the_fingerprint_follows_the_rows_and_not_the_file(fit, save, shop):
    first = fit(save(shop.to_csv(index=False)))
    assert fit(save(shop.to_csv(index=False)), encoder=first.encoder).fingerprint == first.fingerprint
    shop.loc[3, "amount"] += 0.01
    assert fit(shop, encoder=first.encoder).fingerprint != first.fingerprint


def test_the_fingerprint_is_of_the_arrays_alone(fit, save):
    """Checkpoints hold it: were it to change, no run from an earlier release would resume."""
    dataset = fit(save("x,c,y\n0.5,a,0\n2,b,1\n"), numeric="raw")
    assert dataset.fingerprint == "70f58a4314bdd69b8a383486ca767250"
    assert fit(save("other;names;z\n0,5;k;no\n2;l;yes\n"), numeric="raw", target="z").fingerprint == dataset.fingerprint


def test_resuming_a_run_that_was_given_a_frame(shop, tmp_path):
    settings = {"model": {"type": "linear"}, "training": {"max_steps": 2}, "cluster": {"workers": 1}}
    run = trainer.train({"output": tmp_path / "run", "data": {"train": shop, "target": "y"}} | settings, show=False)
    with pytest.raises(InputError, match=r"data frame.*data\.train="):
        trainer.resume(run.path)
    shop.to_parquet(path := tmp_path / "rows.parquet")
    assert trainer.resume(run.path, [f"data.train={path}", "training.max_steps=4"], show=False).summary["steps"] == 4


def test_a_given_encoder_is_not_refitted(fit, shop):
    first = fit(shop)
    second = fit(shop[:10], encoder=first.encoder)
    np.testing.assert_array_equal(second.train.open().numbers, first.train.open().numbers[:10])
    assert second.encoder == first.encoder and len(second.train) == 10


def test_a_damaged_entry_is_rebuilt(save, shop, entries):
    path = save(shop.to_csv(index=False))
    was_read(path)
    (entries()[0] / "train/numbers").write_bytes(b"cut")
    assert was_read(path)


def test_only_unused_entries_are_evicted(fit, save, shop, entries, monkeypatch):
    monkeypatch.setenv("SHARDGRAD_CACHE_GB", "0")
    live = fit(save(shop.to_csv(index=False))).train
    fit(save(shop.to_csv(index=False)))
    gc.collect()
    last = fit(save(shop.to_csv(index=False))).train
    assert set(entries()) == {live.folder.parent, last.folder.parent}
    assert len(live.open()) == len(shop)


def test_frames_and_failures_leave_nothing(fit, save, shop, entries):
    fit(shop)
    with pytest.raises(InputError):
        fit(save("x,y\n1,1\n"))
    gc.collect()
    assert entries() == []


def test_concurrent_runs_read_the_data_once(save, shop):
    path = save(shop.to_csv(index=False))
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(was_read, [path] * 4)) == 1


def test_a_worker_opens_a_handle_without_arrow(fit, shop):
    dataset = fit(shop)
    script = "import pickle, sys; print(len(pickle.load(sys.stdin.buffer).open()), 'pyarrow' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(dataset.train))
    assert output.split() == [b"80", b"False"]
