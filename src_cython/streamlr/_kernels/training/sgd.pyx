"""Stochastic gradient descent over packed rows: the one learning loop, for every loss and penalty."""

cimport cython
from libc.math cimport ceil
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from ..model.linear cimport SparseRow, dot, row_factor, sum_weights
from ..model.losses cimport (
    HINGE, LOGISTIC, NUMBER, ONE_LABEL, PERCEPTRON, PROBABILITY, SEVERAL_LABELS, SQUARED, SQUARED_HINGE, Loss,
    are_soft, loss_and_gradient,
)
from .dropout cimport Room, drop_out
from .random cimport random_bits
from .rows cimport Packed, fields_of, prefetch_rare, targets_of, unpack_dense, unpack_offsets, values_of
from .state cimport State, pay_dense, pay_feature, settle_penalties
from ..base.simd cimport (
    avx2_void, float8, floats_as_lanes, lanes8, lanes_as_floats, load8, lower_floats, portable_void, prefetch, splat8,
    store8, unlikely, use_avx2,
)

import numpy as np

cdef enum:
    MOST_SUBSTEPS = 64
    OUTPUTS_PER_MOVE = 4  # moving one weight alone takes about as long as moving so many side by side

cdef dict LOSSES = {
    "logistic": LOGISTIC, "hinge": HINGE, "perceptron": PERCEPTRON, "squared": SQUARED, "squared-hinge": SQUARED_HINGE
}
cdef dict TARGETS = {
    "one label": ONE_LABEL, "several labels": SEVERAL_LABELS, "number": NUMBER, "probability": PROBABILITY
}


cdef struct Scratch:
    float* scores
    float* step
    float* vector
    float* gradient
    float* field_scores
    float* amounts  # one for each feature of a row
    Room row, fields


cdef struct Features:
    SparseRow text
    float factor  # which gives the text its length
    SparseRow fields
    const float* vector


cdef struct Pass:
    const uint32_t* packed
    const int64_t* starts
    size_t count, steps_done
    uint32_t seed
    double rate, rate_change
    Scratch scratch
    double loss


cdef inline void _move_weights(
    float* table, SparseRow row, size_t outputs, const float* step, float factor
) noexcept nogil:
    """With eight outputs or more it writes to no other feature. With fewer, `step` is zero past the last."""
    cdef size_t i, k, last_eight = outputs - 8
    cdef float* feature
    cdef float amount = step[0] * factor
    cdef float8 spread, last = load8(step)
    if outputs == 1 and row.values == NULL:
        for i in range(row.count):
            feature = table + row.offsets[i]
            feature[1] -= amount * feature[0]
        return
    if outputs <= 8:
        for i in range(row.count):
            feature = table + row.offsets[i]
            amount = factor * feature[0] * (1 if row.values == NULL else row.values[i])
            store8(feature + 1, load8(feature + 1) - splat8(amount) * last)
        return
    for i in range(row.count):
        feature = table + row.offsets[i]
        amount = factor * feature[0] * (1 if row.values == NULL else row.values[i])
        spread = splat8(amount)
        last = load8(feature + 1 + last_eight) - spread * load8(step + last_eight)
        for k in range(0, last_eight, 8):
            store8(feature + 1 + k, load8(feature + 1 + k) - spread * load8(step + k))
        store8(feature + 1 + last_eight, last)


cdef inline void _move_few_weights(
    float* table, SparseRow row, size_t outputs, const float* step, float factor, float* amounts
) noexcept nogil:
    """The same, one output at a time. That is quicker where most of the step is zero."""
    cdef size_t i, k
    cdef float own
    for i in range(row.count):
        amounts[i] = factor * table[row.offsets[i]] * (1 if row.values == NULL else row.values[i])
    for k in range(outputs):
        own = step[k]
        if own != 0:
            for i in range(row.count):
                table[row.offsets[i] + 1 + k] -= amounts[i] * own


cdef inline void _move_dense(float* weights, const float* row, size_t size, float step) noexcept nogil:
    cdef size_t i
    cdef float8 spread = splat8(step)
    for i in range(size // 8):
        store8(weights + 8 * i, load8(weights + 8 * i) - spread * load8(row + 8 * i))
    for i in range(size - size % 8, size):
        weights[i] -= step * row[i]


cdef inline void _follow_gradient(
    State* s, const Packed* row, double rate, float reach, Scratch scratch
) noexcept nogil:
    """Make scratch.step the mean gradient over several short steps, where one long one would overshoot.

    This is the importance-aware update of Karampatziakis and Langford (2011), for any loss. A step moves the
    row's scores by `reach` times the gradient, so the short steps need not touch the weights.
    """
    cdef double whole = rate * row.weight, longest = max(rate, s.safe_rate)
    cdef size_t k, _substep, count = <size_t>min(ceil(whole / longest), <double>MOST_SUBSTEPS)
    cdef float part = min(whole / count, longest), share = part / whole
    memcpy(scratch.gradient, scratch.step, 4 * s.outputs)
    for k in range(s.outputs):
        scratch.step[k] *= share
    for _substep in range(count - 1):
        for k in range(s.outputs):
            scratch.scores[k] -= part * reach * scratch.gradient[k]
        loss_and_gradient(s.loss, scratch.scores, s.outputs, targets_of(row), row.target_count, scratch.gradient)
        for k in range(s.outputs):
            scratch.step[k] += share * scratch.gradient[k]


cdef inline SparseRow _text(const State* s, const Packed* row, Room room) noexcept nogil:
    cdef SparseRow sparse = SparseRow(room.offsets, values_of(row), unpack_offsets(row, s.outputs + 1, room.offsets))
    if sparse.values != NULL:  # the room has the slack that the last row of a block lacks
        sparse.values = <float*>memcpy(room.values, sparse.values, 4 * sparse.count)
    return sparse


cdef inline SparseRow _fields(const State* s, const Packed* row, Room room) noexcept nogil:
    cdef size_t i
    for i in range(row.field_count):
        room.offsets[i] = fields_of(row)[i] * <uint32_t>(s.outputs + 1)
    return SparseRow(room.offsets, NULL, row.field_count)


cdef inline void _move(
    State* s, Features features, const float* step, float dense_share, float* amounts
) noexcept nogil:
    cdef size_t k
    cdef uint32_t moving = 0
    for k in range(s.outputs):
        moving += step[k] != 0
    if moving == 0:
        return
    if OUTPUTS_PER_MOVE * moving <= s.outputs:
        _move_few_weights(s.table, features.text, s.outputs, step, features.factor, amounts)
    else:
        _move_weights(s.table, features.text, s.outputs, step, features.factor)
    _move_weights(s.table, features.fields, s.outputs, step, 1)
    for k in range(s.outputs):
        s.bias[k] -= step[k] * dense_share * <float>(s.bias_rate * s.shrink)
        if s.dimension and step[k] != 0:
            _move_dense(s.dense + k * s.dimension, features.vector, s.dimension, step[k] * dense_share)


cdef inline SparseRow _slowed(const State* s, SparseRow row, float* values) noexcept nogil:
    cdef size_t i
    for i in range(row.count):
        values[i] = 1 if row.values == NULL else row.values[i]
        values[i] *= s.rate_scales[row.offsets[i] // <uint32_t>(s.outputs + 1)]
    return SparseRow(row.offsets, values, row.count)


cdef inline void _move_slowly(State* s, Features features, Scratch scratch) noexcept nogil:
    """New outputs take their whole step. The others take each feature's share of theirs."""
    cdef size_t k
    if s.is_new != NULL:
        for k in range(s.outputs):
            scratch.gradient[k] = scratch.step[k] * s.is_new[k]
            scratch.step[k] -= scratch.gradient[k]
        _move(s, features, scratch.gradient, 1, scratch.amounts)
    features.text = _slowed(s, features.text, scratch.row.values)
    features.fields = _slowed(s, features.fields, scratch.fields.values)
    _move(s, features, scratch.step, s.dense_rate_scale, scratch.amounts)


cdef inline float _score(const State* s, Features* features, Scratch scratch) noexcept nogil:
    """Write the scores and the text's factor. Returns the squared length of the sparse features."""
    cdef float* scores = scratch.scores
    cdef float length = sum_weights(s.table, features.text, s.outputs, scores)
    cdef size_t k
    features.factor = row_factor(length, s.normalize)
    length *= features.factor * features.factor
    if features.fields.count:
        length += sum_weights(s.table, features.fields, s.outputs, scratch.field_scores)
    for k in range(s.outputs):
        scores[k] *= features.factor
        if features.fields.count:
            scores[k] += scratch.field_scores[k]
        if s.dimension:
            scores[k] += dot(s.dense + k * s.dimension, features.vector, s.dimension)
        scores[k] = scores[k] * <float>s.shrink + s.bias[k]
    return length


cdef inline void _round_small_steps(float* step, size_t outputs, float least, uint64_t chance) noexcept nogil:
    """Make each step below `least` either that or 0, so that on average it stays what it is."""
    cdef float8 limit = splat8((chance >> 40) * least / (1 << 24)), size
    cdef lanes8 bits, sign, is_small, rounded
    cdef size_t k
    for k in range(0, outputs, 8):
        bits = floats_as_lanes(load8(step + k))
        sign = bits & 0x80000000U
        size = lanes_as_floats(bits ^ sign)
        is_small = lower_floats(size, splat8(least))
        rounded = lower_floats(limit, size) & (floats_as_lanes(splat8(least)) | sign)
        store8(step + k, lanes_as_floats(bits & ~is_small | rounded & is_small))


cdef inline double _visit(
    State* s, const Packed* row, double rate, uint32_t seed, size_t number, Scratch scratch, bint avx2
) noexcept nogil:
    """Score one row, step against its gradient, and return its loss."""
    cdef float* step = scratch.step
    cdef const float* vector = unpack_dense(row, s.dimension, scratch.vector)
    cdef Features features = Features(_text(s, row, scratch.row), 1, _fields(s, row, scratch.fields), vector)
    cdef bint is_stand_in = are_soft(targets_of(row), row.target_count) and row.target_count == s.outputs + 1
    if s.dropout and rate and not is_stand_in:
        features.text.count = drop_out(features.text, s.dropout, seed, scratch.row, avx2)
    cdef float length = _score(s, &features, scratch)
    cdef size_t k, i
    cdef double loss = loss_and_gradient(s.loss, scratch.scores, s.outputs, targets_of(row), row.target_count, step)
    if rate == 0:
        return row.weight * loss

    if unlikely(row.weight > 1 and rate * row.weight > s.safe_rate):
        _follow_gradient(s, row, rate, length + dot(vector, vector, s.dimension) + s.bias_rate, scratch)
    s.shrink *= 1 - rate * s.l2
    cdef float size = rate * row.weight / s.shrink
    for k in range(s.outputs):
        step[k] *= size
    if s.least_gradient:
        _round_small_steps(step, s.outputs, rate * s.least_gradient, random_bits(seed, number))
    if s.rate_scales == NULL:
        _move(s, features, step, 1, scratch.amounts)
    else:
        _move_slowly(s, features, scratch)
    if s.l1:
        s.l1_owed += rate * s.l1 / s.shrink
        for i in range(features.text.count):
            pay_feature(s, features.text.offsets[i])
        for i in range(features.fields.count):
            pay_feature(s, features.fields.offsets[i])
        pay_dense(s)
    if unlikely(s.shrink < 1e-6):
        settle_penalties(s)
    return row.weight * loss


cdef inline const Packed* _row(const Pass* p, size_t step) noexcept nogil:
    return <const Packed*>(p.packed + p.starts[min(step, p.count - 1)])


cdef inline void _run(State* s, Pass* p, bint avx2) noexcept nogil:
    cdef size_t i, line
    cdef double rate
    cdef const Packed* row
    for i in range(p.count):
        prefetch(_row(p, i + 6))
        row = _row(p, i + 3)
        for line in range(16, <size_t>min(row.size + 15, 512), 16):
            prefetch(<const uint32_t*>row + line)
        if s.outputs == 1:  # wider features are fetched ahead as they are summed
            prefetch_rare(_row(p, i + 1), 2, s.table)
        rate = p.rate + (p.steps_done + i) * p.rate_change
        p.loss += _visit(s, _row(p, i), rate, p.seed, p.steps_done + i, p.scratch, avx2)


cdef avx2_void _run_avx2(State* s, Pass* p) noexcept nogil:
    _run(s, p, True)


cdef portable_void _run_portable(State* s, Pass* p) noexcept nogil:
    _run(s, p, False)


cdef float* _address(array):
    cdef float[::1] flat = array.reshape(-1)
    return &flat[0] if flat.shape[0] else NULL


@cython.final
cdef class Descent:
    """Updates the given float32 arrays in place. `table` must be followed by 8 floats of slack.

    With L1, `table_paid` and `dense_paid` have the shapes of the weights, and l1_owed[0] is kept too.
    """

    cdef State state
    cdef list _arrays
    cdef double[::1] _l1_owed
    cdef Scratch _scratch

    def __init__(
        self, table, dense, bias, table_paid, dense_paid, double[::1] l1_owed, *, str loss, str targets,
        float cost, bint normalize, double bias_rate, double l2, double l1, double safe_rate, double dropout,
        float least_gradient,
    ):
        self._arrays = [table, dense, bias, table_paid, dense_paid]
        self._l1_owed = l1_owed
        self.state = State(
            _address(table), _address(dense), _address(bias), len(table), len(bias), dense.shape[1],
            Loss(LOSSES[loss], TARGETS[targets], cost if loss == "hinge" else 0), normalize,
            bias_rate, l2, l1, NULL, 1, NULL, safe_rate, least_gradient, int(dropout * 2**32), 1, 0,
            _address(table_paid), _address(dense_paid),
        )
        cdef size_t scores = self.state.outputs + 16
        room = [np.empty(max(len(table), 1 << 16) + 64, np.float32) for _ in range(5)]  # mostly never touched
        self._arrays.append(room)
        self._scratch = Scratch(
            self._floats(scores), self._floats(scores), self._floats(self.state.dimension), self._floats(scores),
            self._floats(scores), _address(room[4]), Room(<uint32_t*>_address(room[0]), _address(room[1])),
            Room(<uint32_t*>_address(room[2]), _address(room[3])),
        )

    cdef float* _floats(self, size_t count) except NULL:
        """So many zeros, on cache lines of their own."""
        self._arrays.append(array := np.zeros(count + 64, np.float32))
        return <float*>((<size_t>_address(array) + 127) // 128 * 128)

    def slow_down(self, rate_scales, float dense_rate_scale, is_new):
        """Let each feature take only its share of every step, and the dense weights and the bias theirs.

        The outputs that `is_new` marks with 1 still take whole steps. The penalties are slowed like the dense weights,
        or they would wear away what the old rows no longer hold up.
        """
        self.state.l2 *= dense_rate_scale
        self.state.l1 *= dense_rate_scale
        self._arrays.append(rate_scales := np.append(rate_scales, np.ones(1, np.float32)))  # never empty
        self._arrays.append(is_new)
        self.state.rate_scales, self.state.dense_rate_scale = _address(rate_scales), dense_rate_scale
        self.state.is_new = _address(is_new) if is_new.any() else NULL

    def run(
        self, const uint32_t[::1] packed, const int64_t[::1] starts, double loss=0, double rate=0,
        double rate_change=0, size_t steps_done=0, uint32_t seed=0,
    ):
        """Visit the rows at `starts`, and return `loss` plus their weighted losses. A rate of 0 only measures.

        The rate of a step is rate + rate_change * (the steps before it).
        """
        cdef Pass job = Pass(NULL, NULL, starts.shape[0], steps_done, seed, rate, rate_change, self._scratch, loss)
        if job.count:
            job.packed, job.starts = &packed[0], &starts[0]
        self.state.l1_owed = self._l1_owed[0]
        with nogil:
            if use_avx2:
                _run_avx2(&self.state, &job)
            else:
                _run_portable(&self.state, &job)
        self._l1_owed[0] = self.state.l1_owed
        return job.loss

    def settle(self):
        """Bring the arrays up to date; until then the penalties are only partly applied."""
        self.state.l1_owed = self._l1_owed[0]
        with nogil:
            settle_penalties(&self.state)
        self._l1_owed[0] = self.state.l1_owed
