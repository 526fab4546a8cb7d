# Matrix factorisation: a factorization machine on a user column and an item column.
# First run: python configs/make_data.py
data:
  train: data/ratings.csv
  test: data/ratings-test.csv
  target: stars
  features: {user: categorical, film: categorical}
model: {type: fm, embedding_dim: 8, embedding_noise: 0.1} # a hundred ratings a user need less than the default noise
