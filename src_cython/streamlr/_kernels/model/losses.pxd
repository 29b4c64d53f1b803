# The losses and their gradients with respect to the raw scores.

from libc.math cimport INFINITY, exp, fabs, log, log1p
from libc.stdint cimport uint32_t

from ..base.exponential cimport exp8
from ..base.simd cimport float8, floats_as_lanes, lanes_as_floats, load8, lower_floats, splat8, store8, sum8


cdef enum:
    LOGISTIC, HINGE, PERCEPTRON, SQUARED, SQUARED_HINGE


cdef enum:
    ONE_LABEL, SEVERAL_LABELS, NUMBER, PROBABILITY


cdef struct Loss:
    int kind
    int targets  # a row's are its label numbers, and then the bits of its float, where it has one
    float cost  # the margin that the hinge loss asks for


cdef inline double sigmoid(double score) noexcept nogil:
    cdef double small = exp(-fabs(score))
    return (1 if score >= 0 else small) / (1 + small)


cdef inline double _binary(Loss loss, double score, bint positive, float* gradient) noexcept nogil:
    cdef double sign = 1 if positive else -1, margin = sign * score, small
    if loss.kind == LOGISTIC:
        # Only exp of a negative number is taken, so nothing overflows.
        small = exp(-fabs(margin))
        gradient[0] = -sign * (small if margin >= 0 else 1) / (1 + small) if margin < 40 else 0
        return log1p(small) + max(-margin, 0)
    if loss.kind == SQUARED_HINGE:
        small = max(1 - margin, 0)
        gradient[0] = -sign * small
        return 0.5 * small * small
    gradient[0] = -sign if margin <= loss.cost else 0
    return max(loss.cost - margin, 0)


cdef inline double _cross_entropy(double score, double probability, float* gradient) noexcept nogil:
    """-p ln(sigmoid(s)) - (1 - p) ln(sigmoid(-s)), which is ln(1 + e^s) - p s."""
    gradient[0] = sigmoid(score) - probability
    return log1p(exp(-fabs(score))) + max(score, 0) - probability * score


cdef inline double _softmax(const float* scores, size_t count, size_t label, float* gradient) noexcept nogil:
    """Both arrays need 8 of slack, which in `gradient` becomes 0."""
    cdef float top = scores[0]
    cdef float8 gaps, terms, totals = splat8(0)
    cdef size_t k
    for k in range(1, count):
        top = max(top, scores[k])
    for k in range(0, count, 8):
        store8(gradient + k, load8(scores + k) - splat8(top))
    store8(gradient + count, splat8(-INFINITY))
    for k in range(0, count, 8):
        # Smaller terms would change no weight, and would slow the update as subnormal numbers.
        gaps = load8(gradient + k)
        terms = lanes_as_floats(floats_as_lanes(exp8(gaps)) & ~lower_floats(gaps, splat8(-20)))
        store8(gradient + k, terms)
        totals += terms
    store8(gradient + count, splat8(0))
    cdef float total = sum8(totals)
    for k in range(0, count, 8):
        store8(gradient + k, load8(gradient + k) / splat8(total))
    gradient[label] -= 1
    return log(total) + top - scores[label]


cdef inline double _multiclass_hinge(
    const float* scores, size_t count, size_t label, float cost, float* gradient
) noexcept nogil:
    """Crammer and Singer's loss: the label must beat its strongest rival by the cost."""
    cdef size_t k, rival = 1 if label == 0 else 0
    for k in range(count):
        gradient[k] = 0
        if k != label and scores[k] > scores[rival]:
            rival = k
    cdef double shortfall = <double>cost + scores[rival] - scores[label]
    if shortfall >= 0:
        gradient[label], gradient[rival] = -1, 1
    return max(shortfall, 0)


cdef inline bint are_soft(const uint32_t* targets, size_t count) noexcept nogil:
    """Soft targets start with this mark, and end with the bits of the probability that each output should give.

    A real row has its likeliest label in between, and a stand-in has nothing.
    """
    return count > 1 and targets[0] == 0xFFFFFFFFU


cdef inline double _soft(
    Loss loss, const float* scores, size_t outputs, const float* wanted, float* gradient
) noexcept nogil:
    """The cross-entropy, or for a number the squared loss."""
    cdef size_t k
    cdef double total = 0
    if loss.targets == NUMBER:
        gradient[0] = scores[0] - wanted[0]
        return 0.5 * gradient[0] * gradient[0]
    if loss.targets == ONE_LABEL and outputs > 1:
        total = _softmax(scores, outputs, 0, gradient) + scores[0]
        gradient[0] += 1
        for k in range(outputs):
            gradient[k] -= wanted[k]
            total -= wanted[k] * scores[k]
        return total
    for k in range(outputs):
        total += _cross_entropy(scores[k], wanted[k], gradient + k)
    return total


cdef inline double loss_and_gradient(
    Loss loss, const float* scores, size_t outputs, const uint32_t* targets, size_t target_count, float* gradient
) noexcept nogil:
    cdef size_t k, i
    cdef bint present
    cdef double total = 0
    if loss.targets == PROBABILITY or loss.targets == NUMBER or are_soft(targets, target_count):
        return _soft(loss, scores, outputs, <const float*>targets + target_count - outputs, gradient)
    if loss.targets == SEVERAL_LABELS:
        for k in range(outputs):
            present = False
            for i in range(target_count):
                present |= targets[i] == k
            total += _binary(loss, scores[k], present, gradient + k)
        return total
    if outputs == 1:
        return _binary(loss, scores[0], targets[0] == 1, gradient)
    if loss.kind == LOGISTIC:
        return _softmax(scores, outputs, targets[0], gradient)
    return _multiclass_hinge(scores, outputs, targets[0], loss.cost, gradient)
