"""A worker's part of a step: gather its rows, pull the table rows that they index, and compute the gradient."""
