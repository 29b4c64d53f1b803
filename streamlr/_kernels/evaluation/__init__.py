"""The loops of evaluation."""
