"""Features X and labels Y, as scikit-learn passes them: tables, arrays or sparse matrices."""
