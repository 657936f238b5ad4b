"""From tables as users have them to arrays. Internal.

A `Schema` is a `Field` for each column, which reads new cells and writes answers back. A training
table decides it once, in `table.read_table`, which also gives the `Dataset` of its rows:

1. `frames` takes what the user passed. `rows.header` checks its names, and `rows.layout` leaves out
   what is no observation.
2. `raw_columns` finds each column's distinct values.
3. `cleaning` reads those, with what `cells` knows of how people write.
4. `deciding` gives each column its kind, asking the other columns where it must.
5. `report` sums up what was decided.

`features` and `labels` take the same steps for the classifiers, and `labelled` for the label factor
searches; `matrices` and `label_frames` take their arrays.
`evidence` reads the rows that a network is asked about.
"""
