# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""The Gaussian kernel one value at a time, as in the first paper. The ways differ only in where the width enters."""

from libc.math cimport exp


cpdef enum Way:
    ONE_DIVISION, ONE_MULTIPLICATION, DIVISION_PER_FEATURE, PRESCALED


cdef inline double value(Way way, const double *x, const double *z, const double *widths,
                         Py_ssize_t features) noexcept nogil:
    cdef Py_ssize_t k
    cdef double total = 0, difference
    for k in range(features):
        difference = x[k] - z[k]
        total += difference * difference / widths[k] if way == DIVISION_PER_FEATURE else difference * difference
    if way == ONE_DIVISION:
        total /= widths[0]
    elif way == ONE_MULTIPLICATION:
        total *= widths[0]
    return exp(-total)


cdef inline double row_sum(Way way, const double *x, const double *X, Py_ssize_t columns, const double *widths,
                           Py_ssize_t features) noexcept nogil:
    cdef Py_ssize_t j
    cdef double total = 0
    for j in range(columns):
        total += value(way, x, X + j * features, widths, features)
    return total


def row_sums(Way way, const double[:, ::1] X, Py_ssize_t columns, const double[::1] widths, double[::1] out):
    """out[i] = the sum of K(X[i], X[j]) over j < columns. `widths` holds 2σ², or its reciprocal to multiply by."""
    cdef Py_ssize_t i, features = X.shape[1]
    if columns > X.shape[0] or widths.shape[0] != features or out.shape[0] != X.shape[0]:
        raise ValueError("the shapes do not match")
    for i in range(X.shape[0]):  # each call has a constant way, so it compiles to a loop without a test in it
        if way == ONE_DIVISION:
            out[i] = row_sum(ONE_DIVISION, &X[i, 0], &X[0, 0], columns, &widths[0], features)
        elif way == ONE_MULTIPLICATION:
            out[i] = row_sum(ONE_MULTIPLICATION, &X[i, 0], &X[0, 0], columns, &widths[0], features)
        elif way == DIVISION_PER_FEATURE:
            out[i] = row_sum(DIVISION_PER_FEATURE, &X[i, 0], &X[0, 0], columns, &widths[0], features)
        else:
            out[i] = row_sum(PRESCALED, &X[i, 0], &X[0, 0], columns, &widths[0], features)
