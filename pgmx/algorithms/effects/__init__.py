"""How much one variable changes another.

`doubly_robust` estimates an effect from rows, with the regressions of `cross_fitting`. `edges`
reads sizes and curves off a fitted network, `dependence` widens their errors where rows depend on
each other, and `missing_edges` tests its graph.
"""
