"""Judging models: figures, comparisons, and their display."""
