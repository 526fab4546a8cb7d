"""Faults, hosts, stragglers and scale, on the workloads of `benchmarks.training`."""
