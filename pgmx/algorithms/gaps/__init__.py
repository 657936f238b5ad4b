"""Fitting and searching where cells are missing.

`rows` says which gaps matter to which family. `filling.fill_gaps` is the E-step: exact for tables
(`counts`) and for lines (`moments`), and drawn for any other network (`chains`). `em` fits a
network with it, in the steps of `schedule`, and `structural_em` searches for one.
"""
