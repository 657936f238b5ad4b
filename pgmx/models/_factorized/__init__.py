"""The parts of `FactorizedModel` that face the user's data and arguments.

`training` checks and encodes a call of `fit`, with the `estimator`, or another model's
`predictions`. `export` gives pgmpy one row's distribution.
"""
