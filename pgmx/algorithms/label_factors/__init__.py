"""The searches for label factors, by tests or from a graph, and bounded partitions."""
