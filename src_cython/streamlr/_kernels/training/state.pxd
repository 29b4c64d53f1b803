# The weights under SGD, and the penalties that they owe. Those are put off, so that a row costs only its own features.
from libc.math cimport sqrtf
from libc.stdint cimport uint32_t

from ..model.losses cimport Loss


cdef struct State:
    float* table  # outputs + 1 for each feature; see linear.pxd
    float* dense  # outputs x dimension
    float* bias
    size_t features, outputs, dimension
    Loss loss
    bint normalize
    double bias_rate, l2, l1
    const float* rate_scales  # the share of its step that each feature takes; NULL for all of it
    float dense_rate_scale  # that of the dense weights and the bias
    const float* is_new  # 1 for each output that takes whole steps all the same, else 0; NULL if none does
    double safe_rate  # a step of up to this rate does not overshoot
    float least_gradient  # smaller ones are rounded at random to this or to 0, so that a step moves few weights
    uint32_t dropout  # the chance that a step leaves out a feature, in 2^32
    double shrink  # L2 multiplies this one number, not every weight
    double l1_owed  # what L1 would by now have taken from a weight that never reached zero
    float* table_paid  # what it has taken from each weight, with its sign
    float* dense_paid


cdef inline float _pay_l1(float weight, float* paid, double owed) noexcept nogil:
    """The cumulative penalty of Tsuruoka, Tsujii and Ananiadou (2009): it never carries a weight past zero."""
    cdef float after = weight
    if weight > 0:
        after = max(0, weight - (owed + paid[0]))
    elif weight < 0:
        after = min(0, weight + (owed - paid[0]))
    paid[0] += after - weight
    return after


cdef inline void pay_feature(State* s, size_t offset) noexcept nogil:
    cdef double owed = s.l1_owed * sqrtf(s.table[offset])
    cdef size_t k
    for k in range(offset + 1, offset + 1 + s.outputs):
        s.table[k] = _pay_l1(s.table[k], s.table_paid + k, owed)


cdef inline void pay_dense(State* s) noexcept nogil:
    cdef size_t i
    for i in range(s.outputs * s.dimension):
        s.dense[i] = _pay_l1(s.dense[i], s.dense_paid + i, s.l1_owed)


cdef inline void settle_penalties(State* s) noexcept nogil:
    """Apply to every weight the penalties that were put off."""
    cdef size_t feature, i, width = s.outputs + 1
    if s.l1:
        for feature in range(s.features):
            pay_feature(s, feature * width)
        pay_dense(s)
    if s.shrink != 1:
        for feature in range(s.features):
            for i in range(feature * width + 1, (feature + 1) * width):
                s.table[i] *= s.shrink
                if s.l1:
                    s.table_paid[i] *= s.shrink
        for i in range(s.outputs * s.dimension):
            s.dense[i] *= s.shrink
            if s.l1:
                s.dense_paid[i] *= s.shrink
        s.l1_owed, s.shrink = s.l1_owed * s.shrink, 1
