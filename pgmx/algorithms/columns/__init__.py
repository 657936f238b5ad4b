"""What one column says about how to model it, for a score, a test and a fit alike.

`marginals` ranks it. `variables` reads off that its knots, its `support`, the `scales` on which it
may be normal as a child, and the `transforms` through which it may act as a parent. A fit keeps
those as `bases`. `relations` finds what holds between columns in every row.
"""
