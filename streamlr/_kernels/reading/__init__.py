"""From bytes to records, fields and numbers."""
