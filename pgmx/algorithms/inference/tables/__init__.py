"""Factors whose plain elimination is past the limit of cells, or of time. One row at a time.

`pruning` drops the states that the evidence rules out. `conditioning` then fixes a few variables in
turn, which trades memory for time. Where hidden variables make a mode too costly,
`branch_and_bound` searches for it. `sampling` estimates a factor instead.
The planner tries these in order, as far as the user allows.
"""
