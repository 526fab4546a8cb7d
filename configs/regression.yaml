# The textbook: full-batch gradient descent on (w x + b - y)^2. It finds w = 3 and b = 2.
# First run: python configs/make_data.py
data:
  train: data/line.csv
  test: data/line-test.csv
  validation: 0
  target: y
model: {type: python, file: regression.py}
optimizer: {type: sgd, lr: 0.1}
training: {epochs: 200, batch_size: 160}
