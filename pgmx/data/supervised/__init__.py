"""Features X and labels Y, as scikit-learn passes them: tables, arrays or sparse matrices.

`matrices`, `label_frames` and `sample_weights` take those containers. The steps in `reading` then
decide their columns, as for any table, and `Field`s read new rows. A classifier keeps `features`,
which make one float matrix, and `labels`, of which `positive_states` says which state means yes.
A search for label factors holds `labelled` data, which makes a `Dataset` of both.
"""
