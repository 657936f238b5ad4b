"""The methods for the factors of a mixed network, in which a `density` stands in for a table.

They need no plan, and each takes many unlike `problems` at once. Ranges and sets of states are
`limits` on a variable's own distribution.

Few combinations of states are listed as `strata`, within which `gaussian` numbers have a closed
form and one other number goes to `quadrature`. The rest is left to `importance` sampling, from
`proposals` that follow tight links (`guides`). Each gives weighted `points`.
"""
