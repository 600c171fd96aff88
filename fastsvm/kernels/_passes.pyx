"""Passes whose speed is that of memory: scaling the data, the linear kernel's products, stored columns."""

from cython.parallel cimport prange
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

ctypedef fused given:
    uint8_t
    float
    double

ctypedef fused real:
    float
    double

ctypedef fused wanted:
    float
    double

ctypedef fused index:
    int32_t
    int64_t

cdef enum:
    CHUNK = 1024


cdef inline int team(double entries, int threads) noexcept nogil:
    return threads if entries > 1e5 else 1


def survey_csr(const int64_t[:] starts, const index[:] features, Py_ssize_t rows, Py_ssize_t width,
               Py_ssize_t stored):
    """Whether a CSR matrix's indices are in range, and whether they increase along each row with none to spare."""
    cdef Py_ssize_t i, k
    cdef index last
    cdef bint ordered = True
    if starts.shape[0] != rows + 1 or starts[0] != 0 or starts[rows] > min(stored, features.shape[0]):
        return False, False
    for i in range(rows):
        if not starts[i] <= starts[i + 1] <= starts[rows]:
            return False, False
        last = -1
        for k in range(starts[i], starts[i + 1]):
            if not 0 <= features[k] < width:
                return False, False
            ordered, last = ordered & (features[k] > last), features[k]
    return True, ordered and starts[rows] == stored == features.shape[0]


def count_nonzero(const given[:, :] X, const double[::1] centre, const double[::1] factors, int threads):
    """How many values of each row of (X - centre) * factors are not zero."""
    cdef int64_t[::1] counts = np.empty(X.shape[0], np.int64)
    cdef Py_ssize_t i, k
    cdef int64_t count
    for i in prange(X.shape[0], nogil=True, num_threads=team(X.shape[0] * X.shape[1], threads)):
        count = 0
        for k in range(X.shape[1]):
            count = count + ((X[i, k] - centre[k]) * factors[k] != 0)
        counts[i] = count
    return counts.base


def scale_sparse(const given[:, :] X, const double[::1] centre, const double[::1] factors, const int64_t[::1] starts,
                 real[::1] values, int32_t[::1] features, int threads):
    """Write the non-zero values of (X - centre) * factors, and their columns, from starts[row] on."""
    cdef Py_ssize_t i, k, at, end
    cdef double value
    for i in prange(X.shape[0], nogil=True, num_threads=team(X.shape[0] * X.shape[1], threads)):
        at, end = starts[i], starts[i + 1]
        for k in range(X.shape[1]):
            if at == end:
                break
            value = (X[i, k] - centre[k]) * factors[k]
            values[at], features[at] = <real>value, <int32_t>k  # a zero is overwritten: no branch to mispredict
            at = at + (value != 0)


def scale_dense(const given[:, :] X, const double[::1] centre, const double[::1] factors, real[::1] values,
                int threads):
    """Write (X - centre) * factors row by row."""
    cdef Py_ssize_t i, k
    for i in prange(X.shape[0], nogil=True, num_threads=team(X.shape[0] * X.shape[1], threads)):
        for k in range(X.shape[1]):
            values[i * X.shape[1] + k] = <real>((X[i, k] - centre[k]) * factors[k])


cdef inline (Py_ssize_t, Py_ssize_t) extent(const int64_t* starts, Py_ssize_t width, Py_ssize_t row) noexcept nogil:
    if starts == NULL:
        return row * width, (row + 1) * width
    return starts[row], starts[row + 1]


def norms(const real[::1] values, const int64_t[::1] starts, Py_ssize_t count, Py_ssize_t width, bint absolute,
          int threads):
    """Each row's sum of absolute values, or half its sum of squares."""
    cdef double[::1] out = np.empty(count)
    cdef const int64_t* first = NULL if starts is None else <int64_t*>&starts[0]
    cdef Py_ssize_t i, k, begin, end
    cdef double total
    for i in prange(count, nogil=True, num_threads=team(values.shape[0], threads)):
        begin, end = extent(first, width, i)
        total = 0
        for k in range(begin, end):
            total = total + (fabs(values[k]) if absolute else 0.5 * values[k] * values[k])
        out[i] = total
    return out.base


def combination(const real[::1] values, const int64_t[::1] starts, const int32_t[::1] features, Py_ssize_t width,
                const Py_ssize_t[::1] rows, const double[::1] weights):
    """weights @ X[rows], without gathering the rows."""
    cdef double[::1] out = np.zeros(width)
    cdef const int64_t* first = NULL if starts is None else <int64_t*>&starts[0]
    cdef Py_ssize_t i, k, begin, end
    with nogil:
        for i in range(rows.shape[0]):
            begin, end = extent(first, width, rows[i])
            for k in range(begin, end):
                out[k - begin if first == NULL else features[k]] += weights[i] * values[k]
    return out.base


def dots(const real[::1] values, const int64_t[::1] starts, const int32_t[::1] features, const Py_ssize_t[::1] rows,
         const double[::1] normal, int threads):
    """X[rows] @ normal, without gathering the rows."""
    cdef double[::1] out = np.empty(rows.shape[0])
    cdef const int64_t* first = NULL if starts is None else <int64_t*>&starts[0]
    cdef Py_ssize_t i, k, begin, end
    cdef double total
    for i in prange(rows.shape[0], nogil=True, num_threads=team(8.0 * rows.shape[0], threads)):
        begin, end = extent(first, normal.shape[0], rows[i])
        total = 0
        for k in range(begin, end):
            total = total + values[k] * normal[k - begin if first == NULL else features[k]]
        out[i] = total
    return out.base


def gather_block(const real[:, ::1] matrix, const Py_ssize_t[::1] lines, const Py_ssize_t[::1] places,
                 wanted[:, ::1] out, int threads):
    """out[a, b] = matrix[lines[a], places[b]], wherever lines[a] is not negative."""
    cdef Py_ssize_t a, b
    for a in prange(lines.shape[0], nogil=True, num_threads=team(lines.shape[0] * places.shape[0], threads),
                    schedule="guided"):
        if lines[a] >= 0:
            for b in range(places.shape[0]):
                out[a, b] = <wanted>matrix[lines[a], places[b]]


def gather_apply(const real[:, ::1] matrix, const Py_ssize_t[::1] lines, const Py_ssize_t[::1] places,
                 const double[::1] weights, int threads):
    """weights @ matrix[lines][:, places]"""
    cdef double[::1] out = np.zeros(places.shape[0])
    cdef Py_ssize_t count = places.shape[0], last = lines.shape[0] - 1, chunk, four, b, k
    cdef const real* m0
    cdef const real* m1
    cdef const real* m2
    cdef const real* m3
    cdef double w0, w1, w2, w3
    cdef bint everything = True
    for b in range(count):
        everything &= places[b] == b
    for chunk in prange((count + CHUNK - 1) // CHUNK, nogil=True, num_threads=team(count * lines.shape[0], threads),
                        schedule="dynamic"):
        for four in range(0, last + 1, 4):  # four lines at a time share the loads of `places` and `out`
            m0, w0 = &matrix[lines[four], 0], weights[four]
            m1, w1 = &matrix[lines[min(four + 1, last)], 0], weights[four + 1] if four + 1 <= last else 0
            m2, w2 = &matrix[lines[min(four + 2, last)], 0], weights[four + 2] if four + 2 <= last else 0
            m3, w3 = &matrix[lines[min(four + 3, last)], 0], weights[four + 3] if four + 3 <= last else 0
            if everything:  # this loop vectorises
                for b in range(chunk * CHUNK, min(count, (chunk + 1) * CHUNK)):
                    out[b] += (w0 * m0[b] + w1 * m1[b]) + (w2 * m2[b] + w3 * m3[b])
                continue
            for b in range(chunk * CHUNK, min(count, (chunk + 1) * CHUNK)):
                k = places[b]
                out[b] += (w0 * m0[k] + w1 * m1[k]) + (w2 * m2[k] + w3 * m3[k])
    return out.base


def apply_each(const double[:, ::1] matrix, const Py_ssize_t[::1] rows, const Py_ssize_t[::1] row_edges,
               const Py_ssize_t[::1] columns, const Py_ssize_t[::1] column_edges, const double[::1] weights):
    """Many small products with a symmetric matrix, end to end: each run of `rows` against its run of `columns`."""
    cdef double[::1] out = np.zeros(rows.shape[0])
    cdef Py_ssize_t run, a, b
    cdef const double* line
    cdef double weight
    with nogil:
        for run in range(row_edges.shape[0] - 1):
            for b in range(column_edges[run], column_edges[run + 1]):
                line, weight = &matrix[columns[b], 0], weights[b]
                if weight != 0:
                    for a in range(row_edges[run], row_edges[run + 1]):
                        out[a] += weight * line[rows[a]]
    return out.base
