"""The regression that is kept, on one parent set.

`terms` lists all that it may contain, and `selection` picks among that by marginal likelihood.
`location_scale` fits a number and `experts` a mixture. `extrapolation` continues the result past
the data.
"""
