"""Reading, encoding and predicting, beside pandas, scikit-learn, PyTorch and Vowpal Wabbit."""
