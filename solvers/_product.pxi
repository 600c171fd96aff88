# A block times a vector, on SciPy's BLAS and without a copy of the block.

from cython cimport floating
from scipy.linalg.cython_blas cimport daxpy, dsymv, saxpy, ssymv

# The product is summed column by column while at most this share of the vector is non-zero: symv reads half the block.
cdef double FEW = 0.5


cdef Py_ssize_t multiply(const floating[:, ::1] matrix, const double *vector, floating *product,
                         floating *scratch) noexcept nogil:
    """Store matrix·vector for a symmetric matrix, in its precision. Return how many columns that took."""
    cdef Py_ssize_t i, columns = 0
    cdef int size = matrix.shape[0], one = 1
    cdef floating unit = 1
    for i in range(size):
        scratch[i], product[i] = <floating> vector[i], 0
        columns += vector[i] != 0
    if columns > FEW * size:
        if floating is float:
            ssymv(b"U", &size, &unit, <float *> &matrix[0, 0], &size, scratch, &one, &unit, product, &one)
        else:
            dsymv(b"U", &size, &unit, <double *> &matrix[0, 0], &size, scratch, &one, &unit, product, &one)
        return columns
    for i in range(size):
        if scratch[i] == 0:
            continue
        if floating is float:
            saxpy(&size, &scratch[i], <float *> &matrix[i, 0], &one, product, &one)
        else:
            daxpy(&size, &scratch[i], <double *> &matrix[i, 0], &one, product, &one)
    return columns
