"""Columns of numbers.

`quantities` decides whether whole numbers measure anything, and `normality` whether one covariance
matrix says all there is to say of a table.
"""
