"""The default learner: a stacked ensemble that is fitted once for all labels.

`members` fits `lasso`, `kernel_ridge` and `forest` on a `training_set`, and weighs their
out-of-fold predictions with `stacking`. `learner` then builds each factor's distribution on their
outputs, as a `powerset` or a `residual_chain`. A powerset on a sparse or long table also asks
`naive_bayes`, and leaves some mass to the combinations that are `unlisted`. `ridge_tuning` suits
the kernel to the table. `links` corrects a label's logit by other labels, for chains and gaps.
"""
