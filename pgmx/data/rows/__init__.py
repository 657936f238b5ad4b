"""What a table's rows are worth.

`sampling_design` reads their counts, weights and interventions. `copies` discounts repeats that are
no accident. `canonical` sorts rows and merges equal ones, and `folds` deals them out.
"""
