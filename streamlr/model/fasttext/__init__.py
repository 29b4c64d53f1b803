"""Reading fastText's own files, and converting them."""
