# A weight of a label tree is an entry of 32 bits: its node's number, then its sign, then 7 bits for its size.

from libc.stdint cimport uint32_t


cdef enum:
    CODE_BITS = 8
    SIGN_BIT = 128
    STEPS_PER_DOUBLING = 12
    LOWEST_EXPONENT = -6  # of 2, for the size 0


cdef inline uint32_t node_of(uint32_t entry) noexcept nogil:
    return entry >> <int>CODE_BITS
