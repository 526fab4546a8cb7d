"""Learns an Encoder from the training rows: survey the columns, choose their types, fit their encodings."""
