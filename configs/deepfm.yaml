# DeepFM predicts clicks. Hashed columns need no vocabulary.
# First run: python configs/make_data.py
data:
  train: data/clicks.csv
  test: data/clicks-test.csv
  target: click
  features:
    site: {type: hashed, buckets: 10000}
    ad: {type: hashed, buckets: 10000}
model: {type: deepfm, hidden: [64, 32]}
