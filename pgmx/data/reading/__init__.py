"""The steps that decide a table's `Schema`. `table.read_table` takes them in this order.

1. `header` refuses a table whose names are not its header.
2. `layout` leaves out the rows that are no observations.
3. `cleaning` reads each column's distinct values, with the parsers in `cells`.
4. `kinds` says whether a column holds states, numbers or identifiers. For whole numbers it asks
   `quantities`, which looks at the other columns.
5. `report` sums up what was decided.
"""
