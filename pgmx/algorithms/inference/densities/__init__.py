"""What `inference` needs to answer on a network of numbers and states.

A node's `density` stands in for its table. Rows with gaps seldom share a pattern, so nothing is
planned for one: `rows` cuts all rows at once into `problems`, each a group of hidden variables that
depend on each other, and every method works on many unlike problems together. Ranges and sets of
states are `limits` on a variable's own distribution.

The `planner` picks each problem's method. Few combinations of states are listed as `strata`, within
which `gaussian` numbers have a closed form and one other number goes to `quadrature`. More states
are eliminated. The rest is left to `importance` sampling, from `proposals` that follow tight links
(`guides`). Each gives weighted `points`. `simulation` draws whole rows, and `imputation` gaps.
"""
