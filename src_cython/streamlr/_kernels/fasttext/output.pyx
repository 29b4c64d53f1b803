"""A fastText model's output layer."""

cimport cython
from libc.stdint cimport uint32_t

from ..base.buffers cimport Memory, reserve
from ..base.simd cimport avx2_void, portable_void, use_avx2

import numpy as np


cdef inline void _apply_to_rows(
    const Layer* layer, const float* rows, size_t count, float* work, float* scores
) noexcept nogil:
    cdef size_t i
    for i in range(count):
        apply_layer(layer, rows + i * layer.width, work, scores + i * layer.scores)


cdef avx2_void _apply_avx2(
    const Layer* layer, const float* rows, size_t count, float* work, float* scores
) noexcept nogil:
    _apply_to_rows(layer, rows, count, work, scores)


cdef portable_void _apply_portable(
    const Layer* layer, const float* rows, size_t count, float* work, float* scores
) noexcept nogil:
    _apply_to_rows(layer, rows, count, work, scores)


def _branches(children, stride):
    parents, is_right = np.divmod(np.argsort(children), 2)
    nodes, labels = np.arange(len(children)), len(children) // 2 + 1
    if (np.sort(children) != nodes).any() or (labels + parents <= nodes).any():
        raise ValueError("its tree of labels is malformed")
    return np.column_stack([parents, np.where(is_right, parents, stride + parents)]).astype(np.uint32)


@cython.final
cdef class OutputLayer:
    """`matrix` has a row for each output, or is None if it is folded into the input rows.

    With the `children` of a hierarchical softmax, the outputs are the inner nodes' logits, and the scores are the
    labels' probabilities. Without, the scores are the outputs.
    """

    def __init__(self, size_t width, matrix, children=None):
        cdef Layer* layer = &self.layer
        cdef float[:, ::1] weights = None
        cdef const uint32_t[:, ::1] branches = None
        layer.width = width
        layer.outputs = layer.scores = width if matrix is None else len(matrix)
        if width == 0 or layer.outputs == 0:
            raise ValueError("it has an empty matrix")
        if matrix is not None:
            weights = columns = np.zeros((width, padded(layer.outputs)), np.float32)
            columns[:, :layer.outputs] = matrix.T
            layer.weights = &weights[0, 0]
        if children is not None:
            branches = _branches(children.reshape(2 * layer.outputs), padded(layer.outputs))
            layer.branches, layer.scores = <const Branch*>&branches[0, 0], layer.outputs + 1
        self._arrays = weights, branches

    @property
    def score_count(self):
        return self.layer.scores

    def apply(self, const float[:, ::1] rows):
        """The scores of each row, by a layer that has a matrix."""
        if self.layer.weights == NULL or <size_t>rows.shape[1] != self.layer.width:
            raise ValueError("the rows do not fit the layer")
        scores = np.empty((rows.shape[0], self.layer.scores), np.float32)
        cdef float[:, ::1] out = scores
        cdef Memory memory = Memory()
        cdef float* work = <float*>reserve(&memory.buffer, work_bytes(&self.layer))
        with nogil:
            if rows.shape[0] and use_avx2:
                _apply_avx2(&self.layer, &rows[0, 0], rows.shape[0], work, &out[0, 0])
            elif rows.shape[0]:
                _apply_portable(&self.layer, &rows[0, 0], rows.shape[0], work, &out[0, 0])
        return scores
