# Argmax loops that compilers vectorise without -ffast-math.
#
# Non-negative floating-point numbers order as their bits do, and negative ones have negative bits. So put a
# score's index in its lowest bits and take an integer maximum:
#
#     best = max(best, keyed(score, k, mask))        # best starts at -1; best & mask is the index
#
# Scores are compared to 23 (float32) or 52 bits, less those of the index, so measure them from a reference
# near the top. A function that uses keys takes a `real` and a `key` of the same size.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

ctypedef fused real:
    float
    double

ctypedef fused key:
    int32_t
    int64_t


cdef inline key keyed(real score, key index, key mask) noexcept nogil:
    cdef key bits = 0
    memcpy(&bits, &score, min(sizeof(key), sizeof(real)))
    return (bits & ~mask) | index


cdef inline Py_ssize_t index_mask(Py_ssize_t size) noexcept nogil:
    """Enough low bits for the indices below `size`."""
    cdef Py_ssize_t mask = 0
    while mask < size - 1:
        mask = 2 * mask + 1
    return mask
