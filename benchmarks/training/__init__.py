"""Times training beside PyTorch, Ray Train and JAX: `python -m benchmarks.training --help`."""
