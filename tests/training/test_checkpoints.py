import errno
import json
import os
import shutil
import signal

import filelock
import numpy as np
import pyarrow.parquet as pq
import pytest

import trainer
from trainer.checkpoint import Checkpoints
from trainer.team import Team

EVERY = "checkpoint.every_steps=14"  # half of an epoch


@pytest.fixture
def stopped(everything, train, monkeypatch, tmp_path):
    """The folder of a run that got Ctrl-C on its way to a step."""

    def run(step, *overrides, layout="b"):
        advance = Team.advance

        def interrupted(team, start, stop):
            if stop == step:
                os.kill(os.getpid(), signal.SIGINT)
            return advance(team, start, stop)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match=f"Stopped at step {step}"):
            patch.setattr(Team, "advance", interrupted)
            train(everything, EVERY, f"output={tmp_path}/stopped", *overrides, layout=layout)
        return tmp_path / "stopped"

    return run


def history(folder):
    return [json.loads(line) | {"seconds": 0} for line in (folder / "history.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    "step, optimizer",
    [
        (42, "{type: adamw, clip_norm: 0.4, warmup_steps: 50}"),
        (56, "{type: sgd, momentum: 0.9, schedule: step}"),
        pytest.param(42, "{type: adagrad, schedule: linear}", marks=pytest.mark.slow),
        pytest.param(28, "{type: rmsprop, momentum: 0.5}", marks=pytest.mark.slow),
        pytest.param(70, "{type: ftrl, l1: 0.001}", marks=pytest.mark.slow),
    ],
)
def test_a_resumed_run_has_the_bits_of_one_never_stopped(everything, train, stopped, parameters, step, optimizer):
    whole = train(everything, f"optimizer={optimizer}", layout="bb")
    folder = stopped(step, f"optimizer={optimizer}", layout="bb")
    assert json.loads((folder / "summary.json").read_text())["state"] == "stopped"
    run = trainer.resume(folder, show=False)
    assert parameters(folder).tobytes() == parameters(whole.path).tobytes()
    assert (run.summary["samples"], run.summary["metrics"]) == (12 * 1001, whole.summary["metrics"])
    assert [x["train_loss"] for x in history(folder)] == pytest.approx([x["train_loss"] for x in history(whole.path)])


def test_it_resumes_on_other_workers_and_hosts(everything, train, stopped, seated, parameters):
    whole, folder = train(everything), stopped(42, layout="bb b")
    seated("w bs")
    trainer.resume(folder, show=False)
    np.testing.assert_allclose(parameters(folder), parameters(whole.path), rtol=0, atol=1e-9)


def test_a_finished_run_goes_on_for_more_epochs(everything, train, parameters):
    short = train(everything, "optimizer.schedule=constant", "training.epochs=2")
    whole = train(everything, "optimizer.schedule=constant", "training.epochs=4")
    assert trainer.resume(short.path, ["training.epochs=4"], show=False).summary["steps"] == 112
    assert parameters(short.path).tobytes() == parameters(whole.path).tobytes()


def test_damage_falls_back_to_the_checkpoint_before(everything, train, stopped, parameters, capsys):
    whole, folder = train(everything), stopped(42)
    shutil.copytree(folder, copy := folder.with_name("copy"))
    older, newer = sorted((folder / "checkpoints").iterdir())
    part = next(newer.glob("part-*"))
    part.write_bytes(part.read_bytes()[:-1] + b"\x01")
    trainer.resume(folder)
    assert f"{newer.name} is damaged" in capsys.readouterr().err
    assert parameters(folder).tobytes() == parameters(whole.path).tobytes()

    for name in (older.name, newer.name):
        manifest = copy / "checkpoints" / name / "manifest.json"
        manifest.write_text(manifest.read_text().replace('"worse": 0', '"worse": 1'))
    with pytest.raises(trainer.InputError, match="Every checkpoint"):
        trainer.resume(copy, show=False)


def test_a_full_disk_leaves_the_previous_checkpoint_whole(everything, train, stopped, parameters, monkeypatch):
    write = Checkpoints._write

    def fills_up(self, path, content):
        write(self, path, content if "step-14/" in path else content[:50])
        if "step-14/" not in path:
            raise OSError(errno.ENOSPC, "No space left on device")

    whole = train(everything)
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "_write", fills_up)
        folder = stopped(42)
    assert [path.name for path in (folder / "checkpoints").iterdir()] == ["000001-step-14"]
    trainer.resume(folder, show=False)
    assert parameters(folder).tobytes() == parameters(whole.path).tobytes()


@pytest.mark.slow
def test_checkpoints_on_s3(everything, train, stopped, parameters, s3):
    storage = "checkpoint.storage=s3://lake/runs/one/"
    whole, folder = train(everything), stopped(42, storage)
    keys = [x["Key"] for x in s3.list_objects_v2(Bucket="lake")["Contents"] if "manifest" in x["Key"]]
    assert keys == [f"runs/one/00000{i}-step-{14 * i}/manifest.json" for i in (2, 3)]
    assert not (folder / "checkpoints").exists()
    trainer.resume(folder, ["checkpoint.every_steps=1000"], show=False)
    assert parameters(folder).tobytes() == parameters(whole.path).tobytes()
    for override, message in [(storage, "another run's"), ("checkpoint.storage=s3://absent/one", "cannot reach")]:
        with pytest.raises(trainer.InputError, match=message):
            train(everything, override)


def test_what_would_spoil_a_run_is_refused(everything, stopped, tmp_path):
    folder = stopped(14)
    before = {path: path.read_bytes() for path in [folder / "config.yaml", *folder.glob("checkpoints/*/*")]}
    table = pq.read_table(everything["data"]["train"])
    pq.write_table(table.slice(1), tmp_path / "changed.parquet")
    for overrides, message in [
        ([f"data.train={tmp_path}/changed.parquet"], "training data has changed"),
        (["model.hidden=[3]"], "cannot change model.hidden"),
        (["training.batch_size=8"], "cannot change training.batch_size"),
    ]:
        with pytest.raises(trainer.InputError, match=message):
            trainer.resume(folder, overrides, show=False)
    with filelock.FileLock(folder / ".lock"), pytest.raises(trainer.InputError, match="Another process"):
        trainer.resume(folder, show=False)
    with pytest.raises(trainer.InputError, match="never overwritten"):
        trainer.train(everything | {"output": folder}, show=False)
    assert before == {path: path.read_bytes() for path in before}

    pq.write_table(table, tmp_path / "moved.parquet")
    assert trainer.resume(folder, [f"data.train={tmp_path}/moved.parquet"], show=False).summary["steps"] == 336


def test_a_mistake_before_the_first_step_leaves_no_folder(everything, tmp_path):
    with pytest.raises(trainer.InputError):
        trainer.train(everything, [f"output={tmp_path}/run", f"model={{file: {tmp_path}/absent.py}}"], show=False)
    assert not (tmp_path / "run").exists()
