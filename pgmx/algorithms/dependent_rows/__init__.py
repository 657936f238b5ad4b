"""Rows that depend on each other, in groups or over time.

Two columns that both change slowly agree by chance far more than their many rows suggest. `worth`
says how much less evidence those rows are. `changes` looks past the slow part, where a relation
shows in full strength. `weighing` joins the two, for any test and any score.

With lags, `trends` fits the series that leave the range of their past, and `forecasting` runs a
network forward.
"""
