"""From tables as users have them to arrays. Internal.

`columns` decides what a column holds, and numbers its states. `state_lookup` alone reads a user's
value as a known state. `table` encodes a whole DataFrame with them, for tests and scores;
`features` and `labels` do so for the classifiers, and `labelled` for the label factor searches.
"""
