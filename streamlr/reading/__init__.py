"""From files, pipes and Python objects to batches of records."""
