# A deep and cross network predicts clicks.
# First run: python configs/make_data.py
data:
  train: data/clicks.csv
  test: data/clicks-test.csv
  target: click
model: {type: dcn, cross_layers: 2, hidden: [64, 32]}
