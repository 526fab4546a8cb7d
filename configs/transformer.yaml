# A small transformer of one's own reads a digit as a sequence of eight rows of pixels.
# First run: python configs/make_data.py
data:
  train: data/digits.parquet
  test: data/digits-test.parquet
  target: digit
  numeric: standard
  features:
    pixels: {type: vector, shape: [8, 8]}
model:
  type: python
  file: transformer.py
  options: {width: 32, depth: 2, heads: 4, dropout: 0.1}
optimizer: {lr: 3e-3, warmup_steps: 50, clip_norm: 1}
training: {epochs: 40, batch_size: 32}
