"""The usual pipeline, tuned: pandas with Arrow's parser, scikit-learn's encoders, and a PyTorch model.

python -m benchmarks.data.peer fit CSV FOLDER | predict CSV FOLDER
"""

import sys
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

from benchmarks.data.clicks import CATEGORIES, COUNTS, EMBEDDING_DIM, HIDDEN

BATCH = 4096


def read(path: str) -> pd.DataFrame:
    return pd.read_csv(path, engine="pyarrow")


def fit(path: str, folder: Path) -> None:
    """Stops the clock when the arrays exist: importing PyTorch and taking a step are not counted."""
    frame = read(path)
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    # With `min_frequency`, which would match what shardgrad does, this encoder is slower still.
    categories = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1)
    encoder = ColumnTransformer([("numbers", numbers, COUNTS), ("categories", categories, CATEGORIES)])
    encoder.fit_transform(frame)
    print(time.time())
    joblib.dump(encoder, folder / "encoder.joblib")


def predict(path: str, folder: Path) -> None:
    """The weights are left random, which spares loading them and changes no arithmetic."""
    import torch

    encoder = joblib.load(folder / "encoder.joblib")
    encoded = encoder.transform(read(path))
    numbers = torch.from_numpy(encoded[:, : -len(CATEGORIES)].astype(np.float32))
    sizes = np.array([len(values) + 1 for values in encoder.named_transformers_["categories"].categories_])
    indices = torch.from_numpy(encoded[:, -len(CATEGORIES) :].astype(np.int64) + 1 + np.cumsum(sizes) - sizes)

    table = torch.nn.Embedding(int(sizes.sum()), EMBEDDING_DIM)
    widths = [numbers.shape[1] + len(CATEGORIES) * EMBEDDING_DIM, *HIDDEN]
    layers = [layer for a, b in zip(widths, HIDDEN, strict=False) for layer in (torch.nn.Linear(a, b), torch.nn.ReLU())]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(HIDDEN[-1], 1), torch.nn.Sigmoid())
    with torch.inference_mode():
        parts = zip(numbers.split(BATCH), indices.split(BATCH), strict=True)
        probability = torch.cat([model(torch.cat([x, table(ids).flatten(1)], 1)) for x, ids in parts])[:, 0].numpy()
    result = pd.DataFrame({"prediction": (probability > 0.5).astype(int), "probability": probability})
    result.to_csv(folder / "peer.csv", index=False)


if __name__ == "__main__":
    {"fit": fit, "predict": predict}[sys.argv[1]](sys.argv[2], Path(sys.argv[3]))
