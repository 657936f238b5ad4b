"""What `inference` needs to answer on a network of numbers and states.

A node's `density` stands in for its table, so queries are pruned, split and batched as on any
network. The `planner` then picks each factor's method: elimination for states alone, the closed
form for `gaussian` numbers, `quadrature` for one number, and `importance` sampling otherwise. The
last three work on `problems`, and the last two give weighted `points`. `simulation` draws rows.
"""
