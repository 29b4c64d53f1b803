"""A trained model: its parts, its file, scoring with it and explaining it."""
