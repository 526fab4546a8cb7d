"""A pre-norm transformer encoder that classifies a sequence. With no `loss` here, it gets cross-entropy."""

import autodiff as ad


def init(rng, schema, width=32, depth=2):
    length, features = schema.numbers["pixels"].shape

    def matrix(inputs, outputs):
        return rng.normal(0, inputs**-0.5, (inputs, outputs))

    def block():
        attention = {"qkv": matrix(width, 3 * width), "out": matrix(width, width)}
        return attention | {"up": matrix(width, 2 * width), "down": matrix(2 * width, width)}

    return {
        "tokens": matrix(features, width),
        "positions": rng.normal(0, 0.5, (length, width)),
        "blocks": [block() for _ in range(depth)],
        "head": matrix(width, schema.outputs),
    }


def predict(params, row, heads=4, dropout=0.1):
    x = row["pixels"] @ params["tokens"] + params["positions"]
    for block in params["blocks"]:
        query, key, value = (ad.nn.layer_norm(x) @ block["qkv"]).reshape(len(x), 3, heads, -1).transpose(1, 2, 0, 3)
        attended = ad.nn.attention(query, key, value).swapaxes(0, 1).reshape(x.shape)
        x = x + ad.nn.dropout(attended @ block["out"], dropout)
        x = x + ad.nn.dropout(ad.nn.gelu(ad.nn.layer_norm(x) @ block["up"]) @ block["down"], dropout)
    return ad.nn.layer_norm(x).mean(0) @ params["head"]
