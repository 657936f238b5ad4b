"""From tables as users have them to arrays. Internal.

`columns` decides what a column holds, and numbers its states. `state_lookup` alone reads a user's
value as a known state. `table` encodes a whole DataFrame with them, and `mixed_table` adds what the
structure learners need: the kinds of whole numbers (`numeric`) and the worth of rows (`rows`).
`features` and `labels` encode for the classifiers, and `labelled` for the label factor searches.
"""
