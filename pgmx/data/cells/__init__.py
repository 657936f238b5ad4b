"""Parsers of cells as people write them. Each works on a column's distinct values."""
