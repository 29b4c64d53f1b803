# Only other kernels call this one.
