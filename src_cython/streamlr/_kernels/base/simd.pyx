"""The run-time choice between the AVX2 and the portable build of each hot loop."""

import os


def choose_path(bint portable):
    """Use the portable loops, or the best that this CPU has. Returns the name of the choice."""
    global use_avx2
    use_avx2 = cpu_has_avx2() and not portable
    return "avx2" if use_avx2 else "portable"


cdef int _byte, _bit
for _byte in range(256):
    for _bit in range(8):
        if _byte >> _bit & 1:
            SET_BITS[8 * _byte + BIT_COUNTS[_byte]] = _bit
            BIT_COUNTS[_byte] += 1

choose_path(os.environ.get("STREAMLR_PORTABLE") == "1")
