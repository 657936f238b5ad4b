"""From a distribution of labels to a choice, for networks and classifiers alike.

`distributions` says what a factor's distribution offers, and holds the one that lists its label
combinations. `independent` holds the one without any dependence, and `smoothed` their mixture.
A `product` joins independent factors, and `rules` answer questions on it, with the mathematics of
`top_k` and `f_measure`. The `decider` chooses under a loss, within any `constraints`. It uses
`expected_loss` for a loss without a formula, and `thresholds` for F-measures that are averaged
over rows. `combinations` finds and numbers rows of label states.
"""
