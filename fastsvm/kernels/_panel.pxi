# One panel against six rows: the innermost loops.
#
# A panel is up to 256 bytes' worth of rows (64 in float32), transposed, so that one line holds one feature
# of all of them. Other rows stream past it as they are stored, dense or sparse, and each of their values meets
# a whole line. Vector lanes never mix, so a kernel value does not depend on its neighbours or on the thread.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

cdef extern from *:
    """
    /* Bytes of a line whose sums, for six rows, fit in the vector registers. */
    #if defined(__AVX512F__)
    #define STRIP 256
    #elif defined(__AVX2__) || defined(__aarch64__)
    #define STRIP 64
    #else
    #define STRIP 32
    #endif
    """
    enum:
        STRIP

cdef enum:
    LINE = 256  # bytes in a line of a full panel
    GROUP = 6  # rows that stream past together
    LANES = 64  # the most values in a line

# The size of a line, as a type, so that every loop over lanes has a length known at compile time.
cdef struct Wide:
    char[LINE] bytes
cdef struct Narrow:
    char[64] bytes
ctypedef fused line:
    Wide
    Narrow

# How two values of one feature enter the sum; again types, one compiled loop each.
ctypedef char* Product
ctypedef short* Overlap
ctypedef int* Absolute
ctypedef long* Square
ctypedef fused term:
    Product
    Overlap
    Absolute
    Square

cdef struct Rows:
    const void* values
    const int64_t* starts  # NULL for dense rows
    const int32_t* features
    const double* norms
    const Py_ssize_t* chosen
    Py_ssize_t count, width


cdef inline real add_term(term kind, real total, real x, real z) noexcept nogil:
    if term is Product:
        return total + x * z
    elif term is Overlap:  # |x - z| = |x| + |z| - overlap, and the overlap is 0 where either value is
        return total + (magnitude(x) + magnitude(z) - magnitude(x - z))
    elif term is Absolute:
        return total - magnitude(x - z)
    else:
        return total - (x - z) * (x - z) * <real>0.5


cdef inline void pack(line* shape, const stored* values, const Rows* rows, Py_ssize_t first, Py_ssize_t count,
                      real* panel, real* norms, int32_t* slots) noexcept nogil:
    """Transpose rows into `panel`. Of sparse rows only the features in use get a line: feature k is in line
    slots[k], and line 0 is all zeros."""
    cdef Py_ssize_t lanes = sizeof(line) // sizeof(real), lane, k, row
    cdef int32_t used = 1, slot
    if rows.starts == NULL and count < lanes:
        memset(panel, 0, rows.width * sizeof(line))
    elif rows.starts != NULL:
        for lane in range(count):
            row = rows.chosen[first + lane]
            for k in range(rows.starts[row], rows.starts[row + 1]):
                slot = slots[rows.features[k]]
                slots[rows.features[k]] = slot + used * (slot == 0)
                used += slot == 0
        memset(panel, 0, used * sizeof(line))
    memset(norms, 0, sizeof(line))
    for lane in range(count):
        row = rows.chosen[first + lane]
        norms[lane] = <real>rows.norms[row]
        if rows.starts == NULL:
            for k in range(rows.width):
                panel[k * lanes + lane] = <real>values[row * rows.width + k]
        else:
            for k in range(rows.starts[row], rows.starts[row + 1]):
                panel[slots[rows.features[k]] * lanes + lane] = <real>values[k]


cdef inline void release_slots(const Rows* rows, Py_ssize_t first, Py_ssize_t count, int32_t* slots) noexcept nogil:
    cdef Py_ssize_t lane, k
    for lane in range(first, first + count):
        for k in range(rows.starts[rows.chosen[lane]], rows.starts[rows.chosen[lane] + 1]):
            slots[rows.features[k]] = 0


cdef void dense_sums(line* shape, term kind, const stored* values, const Py_ssize_t* group, Py_ssize_t width,
                     const real* panel, real* tile) noexcept nogil:
    """tile[r, lane] = the sum over features of the terms of row group[r] and the panel's row `lane`."""
    cdef Py_ssize_t lanes = sizeof(line) // sizeof(real), span = min(<size_t>STRIP, sizeof(line)) // sizeof(real)
    cdef Py_ssize_t strip, k, lane
    cdef real[LANES] s0, s1, s2, s3, s4, s5
    cdef real x0, x1, x2, x3, x4, x5, z
    cdef const real* part
    for strip in range(lanes // span):
        for lane in range(span):
            s0[lane] = s1[lane] = s2[lane] = s3[lane] = s4[lane] = s5[lane] = 0
        for k in range(width):
            x0, x1 = <real>values[group[0] * width + k], <real>values[group[1] * width + k]
            x2, x3 = <real>values[group[2] * width + k], <real>values[group[3] * width + k]
            x4, x5 = <real>values[group[4] * width + k], <real>values[group[5] * width + k]
            part = panel + k * lanes + strip * span
            for lane in range(span):
                z = part[lane]
                s0[lane], s1[lane] = add_term(kind, s0[lane], x0, z), add_term(kind, s1[lane], x1, z)
                s2[lane], s3[lane] = add_term(kind, s2[lane], x2, z), add_term(kind, s3[lane], x3, z)
                s4[lane], s5[lane] = add_term(kind, s4[lane], x4, z), add_term(kind, s5[lane], x5, z)
        for lane in range(span):
            k = strip * span + lane
            tile[k], tile[lanes + k], tile[2 * lanes + k] = s0[lane], s1[lane], s2[lane]
            tile[3 * lanes + k], tile[4 * lanes + k], tile[5 * lanes + k] = s3[lane], s4[lane], s5[lane]


cdef void sparse_sums(line* shape, term kind, const stored* values, const Py_ssize_t* group, const Rows* rows,
                      const real* panel, const int32_t* slots, real* tile) noexcept nogil:
    """As `dense_sums`, over the non-zero features of the streamed rows."""
    cdef Py_ssize_t lanes = sizeof(line) // sizeof(real), r, k, lane
    cdef real[LANES] sums
    cdef real x
    cdef const real* part
    for r in range(GROUP):
        for lane in range(lanes):
            sums[lane] = 0
        for k in range(rows.starts[group[r]], rows.starts[group[r] + 1]):
            x, part = <real>values[k], panel + slots[rows.features[k]] * lanes
            for lane in range(lanes):
                sums[lane] = add_term(kind, sums[lane], x, part[lane])
        for lane in range(lanes):
            tile[r * lanes + lane] = sums[lane]
