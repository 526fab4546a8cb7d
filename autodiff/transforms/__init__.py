"""Transformations of functions, each a walk over the graph that the function records."""
