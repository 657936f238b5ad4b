"""Learning p(y|x) one label factor at a time, and deciding from the result.

Features are a matrix of floats, dense or CSR. Labels are (rows, labels) state numbers.
"""
