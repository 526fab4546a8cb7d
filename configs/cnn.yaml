# A convolutional network reads handwritten digits.
# First run: python configs/make_data.py
data:
  train: data/digits.parquet
  test: data/digits-test.parquet
  target: digit
  features:
    pixels: {type: vector, shape: [8, 8, 1]}
model: {type: cnn, channels: [16, 32]}
