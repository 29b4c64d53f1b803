# From the mean of a text's input rows to its scores.

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memcpy

from ..base.exponential cimport exp8
from ..base.simd cimport float8, lanes8, lanes_as_floats, load8, load_lanes, lower_lanes, splat8, splat_lanes, store8


cdef struct Branch:
    uint32_t parent  # among the inner nodes
    uint32_t place  # of its probability, where all the right branches come before all the left ones


cdef struct Layer:
    size_t width, outputs, scores  # how many numbers go in, leave the matrix, and leave the layer
    const float* weights  # width x padded(outputs), or NULL if they are folded into the input rows
    const Branch* branches  # of a hierarchical softmax, the one that leads to each node; or NULL


@cython.final
cdef class OutputLayer:
    cdef Layer layer
    cdef object _arrays


cdef inline size_t padded(size_t count) noexcept nogil:
    return (count + 7) // 8 * 8


cdef inline size_t work_bytes(const Layer* layer) noexcept nogil:
    return 2 * sizeof(float) * padded(layer.outputs) + sizeof(double) * layer.outputs


cdef inline void _multiply(const Layer* layer, const float* mean, float* outputs) noexcept nogil:
    cdef size_t i, j, k = 0, stride = padded(layer.outputs)
    cdef float8[4] sums
    while k + 32 <= stride:  # four sums at once hide the time that an addition takes
        for j in range(4):
            sums[j] = splat8(0)
        for i in range(layer.width):
            for j in range(4):
                sums[j] += splat8(mean[i]) * load8(layer.weights + i * stride + k + 8 * j)
        for j in range(4):
            store8(outputs + k + 8 * j, sums[j])
        k += 32
    while k < stride:
        sums[0] = splat8(0)
        for i in range(layer.width):
            sums[0] += splat8(mean[i]) * load8(layer.weights + i * stride + k)
        store8(outputs + k, sums[0])
        k += 8


cdef inline float8 _choose(lanes8 condition, float8 chosen, float8 other) noexcept nogil:
    return lanes_as_floats(
        load_lanes(<const uint32_t*>&chosen) & condition | load_lanes(<const uint32_t*>&other) & ~condition
    )


cdef inline void _sigmoids(float* right, float* left) noexcept nogil:
    """Turn eight logits into the probabilities of each branch."""
    cdef lanes8 bits = load_lanes(<const uint32_t*>right), size_bits = bits & splat_lanes(0x7FFFFFFF)
    cdef lanes8 is_moderate = lower_lanes(size_bits, splat_lanes(0x42200000))  # the bits of 40.0
    cdef float8 odds = exp8(-_choose(is_moderate, lanes_as_floats(size_bits), splat8(40)))
    cdef float8 likelier = splat8(1) / (splat8(1) + odds)
    cdef lanes8 is_negative = lower_lanes(size_bits, bits)
    store8(right, _choose(is_negative, odds * likelier, likelier))
    store8(left, _choose(is_negative, likelier, odds * likelier))


cdef inline void _descend(const Layer* layer, float* outputs, float* probabilities) noexcept nogil:
    """Nodes are numbered with the labels first and the root last.

    fastText adds 1e-5 to every branch. Down a deep tree that comes to over 1e-4, so it is done here too.
    """
    cdef size_t i, node, labels = layer.scores, stride = padded(layer.outputs)
    cdef const Branch* branches = layer.branches
    cdef double* reached = <double*>(outputs + 2 * stride)  # each inner node; a float would underflow
    cdef Branch branch
    for i in range(stride // 8):
        _sigmoids(outputs + 8 * i, outputs + stride + 8 * i)
    for i in range(2 * stride):
        outputs[i] += <float>1e-5
    reached[labels - 2] = 1
    for i in range(labels - 2):
        node = labels - 3 - i
        branch = branches[labels + node]
        reached[node] = reached[branch.parent] * outputs[branch.place]
    for i in range(labels):
        probabilities[i] = <float>(reached[branches[i].parent] * outputs[branches[i].place])
    cdef uint32_t* bits = <uint32_t*>probabilities
    for i in range(labels):  # the bits of positive floats are in their order, and make vector code
        bits[i] = min(bits[i], <uint32_t>0x3F800000)


cdef inline void apply_layer(const Layer* layer, const float* mean, float* work, float* scores) noexcept nogil:
    """`mean` is padded, and `work` has work_bytes."""
    if layer.weights == NULL:
        memcpy(work, mean, sizeof(float) * padded(layer.outputs))
    else:
        _multiply(layer, mean, work)
    if layer.branches == NULL:
        memcpy(scores, work, sizeof(float) * layer.scores)
    else:
        _descend(layer, work, scores)
