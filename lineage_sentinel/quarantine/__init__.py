"""Holds bad writes, and answers whether a dataset may be read."""
