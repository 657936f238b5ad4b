"""Learning p(y|x) one label factor at a time, and choosing the factors.

`protocols` says what a learner promises. `plug_in` makes one of the user's `classifier`, and
`two_step` estimates only what the F-measure needs. A factor lists its combinations or is a `chain`;
`product` holds the fitted factors, and `projection` fits a chain into a network. `selection`
compares, by their `validation`, the partitions that `dependence` proposes. `repeats` finds copies
of rows, and `gaps` weighs the combinations of partly known ones. Features are floats, dense or CSR
(`scaling`). Labels are (rows, labels) state numbers, or their one-hot columns (`indicators`).
"""
