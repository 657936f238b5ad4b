"""The surroundings of one variable, found by independence tests alone.

`markov_boundary` finds the variables that shield it from all others. `parents_children` removes
the spouses from such a boundary, or grows the neighbours directly, as MMPC does.
"""
