# The default model, a perceptron, reads handwritten digits on two Ray workers.
# First run: python configs/make_data.py
data:
  train: data/digits.parquet
  test: data/digits-test.parquet
  target: digit
model: {type: mlp}
cluster: {workers: 2}
