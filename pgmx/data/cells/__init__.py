"""The parts that both decide a column and read its later cells.

`columns` finds a column's distinct values, on which all the others work. `numbers`, `times`, `text`
and `gap_codes` parse them as people write them. `states` finds the state that a value names, and
`bins` cuts a number into states.
"""
