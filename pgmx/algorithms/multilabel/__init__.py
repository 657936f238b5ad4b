"""Learning p(y|x) one label factor at a time, and choosing the factors.

`protocols` says what a learner promises. `plug_in` makes one of a scikit-learn classifier, and
`two_step` estimates only what the F-measure needs. A factor lists its combinations or is a `chain`,
and `product` multiplies the factors. `selection` validates the partitions that `dependence`
proposes. Features are floats, dense or CSR (`scaling`). Labels are (rows, labels) state numbers,
or their one-hot columns (`indicators`).
"""
