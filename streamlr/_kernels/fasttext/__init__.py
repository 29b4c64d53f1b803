"""The loops that read and score fastText models."""
