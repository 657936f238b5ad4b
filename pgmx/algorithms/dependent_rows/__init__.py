"""Rows that depend on each other, in groups or over time.

Two columns that both change slowly agree by chance far more than their many rows suggest. `worth`
says how much less evidence those rows are. `correlations` has two tests that hold all the same,
and `weighing` brings both to any test and any score.

With lags, `trends` finds the series that leave the range of their past, and `forecasting` runs a
network forward.
"""
