# Two threads that take the same SGD steps, each on half of the features.
#
# A row's score is a sum over its features, so the threads trade their two parts of it, and all else stays apart.
# One thread can sum the same two parts, which makes the weights the same however many threads there are.
from libc.stdint cimport uint32_t
from libc.string cimport memcpy
from posix.unistd cimport usleep

cdef extern from * nogil:
    int ACQUIRE "__ATOMIC_ACQUIRE", RELEASE "__ATOMIC_RELEASE"
    uint32_t atomic_load "__atomic_load_n" (const uint32_t* source, int order)
    void atomic_store "__atomic_store_n" (uint32_t* target, uint32_t value, int order)

cdef enum:
    SPINS = 1 << 17  # before a waiting thread starts to sleep; some tens of microseconds
    MOST_NAPS = 60


cdef struct Message:
    uint32_t turn
    bint is_last
    float length  # and then the scores


cdef struct Trade:
    char* messages  # each thread has two and writes them in turn, since the other may still be reading its last
    size_t message_bytes
    uint32_t half, turn, naps
    bint has_ended


cdef inline size_t message_bytes(size_t outputs) noexcept nogil:
    return (sizeof(Message) + 4 * outputs + 127) // 128 * 128


cdef inline Message* _message(const Trade* trade, uint32_t half) noexcept nogil:
    return <Message*>(trade.messages + (2 * half + trade.turn % 2) * trade.message_bytes)


cdef inline void send(Trade* trade, float length, const float* scores, size_t outputs) noexcept nogil:
    """Many naps show that the threads lack a core each, and then one alone is faster."""
    trade.turn += 1
    trade.has_ended = trade.naps > MOST_NAPS
    cdef Message* own = _message(trade, trade.half)
    own.is_last, own.length = trade.has_ended, length
    memcpy(own + 1, scores, 4 * outputs)
    atomic_store(&own.turn, trade.turn, RELEASE)


cdef inline const float* receive(Trade* trade, float* length) noexcept nogil:
    """Wait for the other thread's scores, which are good until the next send."""
    cdef const Message* other = _message(trade, 1 - trade.half)
    cdef size_t spins = 0
    while atomic_load(&other.turn, ACQUIRE) != trade.turn:
        spins += 1
        if spins > SPINS:
            trade.naps += 1
            usleep(20)
    trade.has_ended |= other.is_last
    length[0] = other.length
    return <const float*>(other + 1)
