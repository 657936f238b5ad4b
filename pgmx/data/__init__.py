"""From tables as users have them to arrays, and back. Internal.

`table.read_table` reads a training table once, into the two things that pgmx works with.

The `Schema`, which a model keeps, has one of `fields` for each column. Four folders serve it:

- `cells` has the parts that a column is made of: its distinct values, their parsers, and bins.
- `reading` has the steps that decide what each column is.
- `queries` reads new rows with the fields.
- `supervised` takes the same steps and fields to features X and labels Y, which may be matrices.

The `Dataset`, which the algorithms work on, holds the rows as arrays. One folder serves it:

- `rows` says what they weigh, and how they depend on each other.

`frames` takes whatever the user passed as a table. `names` and `arguments` check the rest.
"""
