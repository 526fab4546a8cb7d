"""A straight line, fitted by least squares. Each function sees one row."""

import numpy as np


def init(rng, schema):
    return {"w": np.zeros(()), "b": np.zeros(())}


def predict(params, row):
    return params["w"] * row["x"] + params["b"]


def loss(params, row):
    return (predict(params, row) - row["y"]) ** 2
