# Logistic regression tells malignant tumours from benign ones.
# First run: python configs/make_data.py
data:
  train: data/tumours.csv
  test: data/tumours-test.csv
  target: diagnosis
  positive: malignant
  numeric: standard # one weight a column; the default fits a piecewise-linear curve to each
model: {type: linear}
