"""Surviving a mapped file that is cut short, which would otherwise end the process with SIGBUS.

The handler puts zeros in place of the whole mapping and notes that it did. The work in hand then ends with
numbers that mean nothing, and its owner must ask `has_failed` before it uses them.
"""

cimport cython
from libc.signal cimport SIGBUS, raise_
from libc.stdint cimport uint8_t
from posix.mman cimport MAP_ANONYMOUS, MAP_FAILED, MAP_FIXED, MAP_PRIVATE, PROT_READ, mmap
from posix.signal cimport SA_SIGINFO, sigaction, sigaction_t, sigemptyset, siginfo_t


cdef enum:
    MOST_MAPPINGS = 1024


cdef struct Mapping:
    const uint8_t* start  # NULL for a free entry
    size_t size
    bint has_failed


cdef Mapping[MOST_MAPPINGS] _mappings
cdef sigaction_t _earlier_action


cdef void _on_bus_error(int number, siginfo_t* info, void* _context) noexcept nogil:
    cdef const uint8_t* address = <const uint8_t*>info.si_addr
    cdef int i, flags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS
    for i in range(MOST_MAPPINGS):
        if _mappings[i].start != NULL and _mappings[i].start <= address < _mappings[i].start + _mappings[i].size:
            _mappings[i].has_failed = True
            if mmap(<void*>_mappings[i].start, _mappings[i].size, PROT_READ, flags, -1, 0) != MAP_FAILED:
                return
    sigaction(SIGBUS, &_earlier_action, NULL)  # it is some other library's
    raise_(number)


cdef void _install_handler():
    cdef sigaction_t action, present
    action.sa_sigaction, action.sa_flags = _on_bus_error, SA_SIGINFO
    sigemptyset(&action.sa_mask)
    sigaction(SIGBUS, NULL, &present)
    if present.sa_sigaction != action.sa_sigaction:
        sigaction(SIGBUS, &action, &_earlier_action)


@cython.final
cdef class MappingGuard:
    """Guards a whole read-only mapping for as long as it lives."""

    cdef const uint8_t[::1] _data
    cdef Mapping* _entry

    def __init__(self, const uint8_t[::1] data):
        cdef int i
        self._data = data
        for i in range(MOST_MAPPINGS):
            if _mappings[i].start == NULL:
                self._entry = &_mappings[i]
                self._entry[0] = Mapping(&data[0], data.shape[0], False)
                _install_handler()
                return
        raise OSError(f"more than {MOST_MAPPINGS} indexes are open")

    def __dealloc__(self):
        if self._entry != NULL:
            self._entry.start = NULL

    @property
    def has_failed(self):
        return self._entry.has_failed
