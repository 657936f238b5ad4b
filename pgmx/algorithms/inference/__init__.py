"""Exact and sampled inference on tables of log-weights."""
