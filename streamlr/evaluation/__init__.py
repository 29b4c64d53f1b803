"""Evaluating models: metrics and comparisons."""
