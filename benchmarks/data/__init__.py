"""Reading, encoding and predicting, beside pandas, scikit-learn and PyTorch."""
