"""The one way to ask a network, for its own methods and for the engines.

An `asker` turns the user's arguments into a `question`, which holds a `Posterior` and words its
refusals. `answers` puts its arrays into tables, as `events` and `draws` do for a mixed network.
"""
