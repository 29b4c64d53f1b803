"""Writing predictions and features."""
