"""Fitting and searching where cells are missing.

`rows` says which gaps matter to which family. `filling.fill_gaps` is the E-step: exact for tables
(`counts`) and for lines (`moments`), and drawn for any other network (`chains`). `em` fits a
network with it, in the steps of `schedule`, and `structural_em` searches for one.

The chains could serve any network, but the exact steps fit better. A chain goes on from its last
draw, which makes a step far cheaper than fresh draws from a `Posterior`.
"""
