"""The peer's job: logistic regression on Ray Train. It touches a file after its first step."""

import sys
from pathlib import Path

import numpy as np
import torch
from ray.train import RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer, prepare_model


def loop(settings):
    rows = torch.from_numpy(np.loadtxt(settings["rows"], np.float32, delimiter=",", skiprows=1))
    model = prepare_model(torch.nn.Linear(rows.shape[1] - 1, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.nn.functional.binary_cross_entropy_with_logits(model(rows[:16, :-1]), rows[:16, -1:]).backward()
    optimizer.step()
    Path(settings["marker"]).touch()


if __name__ == "__main__":
    marker = Path(sys.argv[1])
    TorchTrainer(
        loop,
        train_loop_config={"marker": str(marker), "rows": str(Path("rows.csv").absolute())},
        scaling_config=ScalingConfig(num_workers=2),
        run_config=RunConfig(storage_path=str(marker.parent / "ray-train")),
    ).fit()
