"""Counting, packing, shuffling and SGD."""
