"""Learning p(y|x) one label factor at a time, and choosing the factors.

`protocols` says what a learner promises. `plug_in` makes one of the user's `classifier`, and
`two_step` estimates only what the F-measure needs. A factor lists its combinations or is a `chain`;
`product` holds the fitted factors, and `projection` fits a chain into a network. `selection`
validates the partitions that `dependence` proposes. `weighing` deals with copies of rows, and
`gaps` with partly known ones. Features are floats, dense or CSR (`scaling`). Labels are
(rows, labels) state numbers, or their one-hot columns (`indicators`).
"""
