"""The loops of a label tree."""
