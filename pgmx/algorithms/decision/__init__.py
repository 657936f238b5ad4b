"""From a distribution of labels to a choice."""
