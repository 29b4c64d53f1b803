"""Buffers, columns of bytes and vector instructions: what all kernels share."""
