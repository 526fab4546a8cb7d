"""Observers of a run's events: the progress bar, status.json, history.jsonl, the timeline and Prometheus."""
