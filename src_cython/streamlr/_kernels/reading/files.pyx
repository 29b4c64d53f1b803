"""Reading many pieces of a file without taking the GIL for each."""

from cpython.exc cimport PyErr_SetFromErrno
from libc.errno cimport EINTR, errno
from libc.stdint cimport int64_t, uint8_t
from posix.unistd cimport pread


def read_pieces(int descriptor, const int64_t[:, :] pieces, uint8_t[::1] out):
    """Each piece is an offset in the file, a size, and an offset in `out`. Returns False if the file ends too soon."""
    cdef Py_ssize_t piece, done, wanted, size = 1
    with nogil:
        for piece in range(pieces.shape[0]):
            done = 0
            while done < pieces[piece, 1] and size > 0:
                wanted = pieces[piece, 1] - done
                size = pread(descriptor, &out[pieces[piece, 2] + done], wanted, pieces[piece, 0] + done)
                done += max(size, 0)
                size = 1 if size < 0 and errno == EINTR else size
    if size < 0:
        PyErr_SetFromErrno(OSError)
    return size > 0
