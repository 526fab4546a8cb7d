"""Test scores of the default settings on public data, beside scikit-learn's."""
