"""Training a label tree."""
