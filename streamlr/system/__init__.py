"""Files, threads and terminals: the parts that know nothing about text or models."""
