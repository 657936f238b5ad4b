"""From a distribution of labels to a choice, for networks and classifiers alike.

`distributions` says what a factor's distribution offers, and holds the one that lists its label
combinations. `rules` turns the distributions of independent factors into a decision, with the
mathematics of `top_k` and `f_measure`. `combinations` finds and numbers rows of label states.
`sampled_loss` decides under any other loss, from samples, and `thresholds` for F-measures that
are averaged over rows. `constraints` finds the best decision among those that obey rules.
"""
