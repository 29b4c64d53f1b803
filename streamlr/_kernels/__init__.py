"""The compiled kernels. Their source is in src_cython/."""
