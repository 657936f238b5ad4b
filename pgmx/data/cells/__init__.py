"""How people write cells. Each module knows one kind, and works on a column's distinct values."""
