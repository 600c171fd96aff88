# One panel against six rows: the innermost loops.
#
# A panel is up to 256 bytes' worth of rows (64 in float32), transposed, so that one line holds one feature
# of all of them. Other rows stream past it as they are stored, dense or sparse, and each of their values meets
# a whole line. Vector lanes never mix, so a kernel value does not depend on its neighbours or on the thread.

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

# Left to itself, a compiler keeps the sums in registers for some instruction sets and not for others.
cdef extern from *:
    """
    #if defined(__AVX512F__)
    #define VECTOR 64
    #elif defined(__AVX2__)
    #define VECTOR 32
    #else
    #define VECTOR 16
    #endif
    /* How many vectors of sums fit in the registers for each of six rows. */
    #if defined(__AVX512F__) || defined(__aarch64__)
    #define STRIP 4
    #else
    #define STRIP 2
    #endif

    #if defined(__GNUC__)
    typedef float floats __attribute__((vector_size(VECTOR), may_alias));
    typedef double doubles __attribute__((vector_size(VECTOR), may_alias));
    typedef long long bits __attribute__((vector_size(VECTOR)));
    #define SPLAT(type, x) ((x) - (type){0})
    #define UNSIGNED(type, v, minus_zero) ((type)((bits)(v) & ~(bits)SPLAT(type, minus_zero)))
    #else
    typedef float floats;
    typedef double doubles;
    #define SPLAT(type, x) (x)
    #define UNSIGNED(type, v, minus_zero) ((type)fabs(v))
    #endif
    #define splat_floats(x) SPLAT(floats, (float)(x))
    #define splat_doubles(x) SPLAT(doubles, (double)(x))
    #define abs_floats(v) UNSIGNED(floats, v, -0.0f)
    #define abs_doubles(v) UNSIGNED(doubles, v, -0.0)
    """
    enum:
        STRIP
    ctypedef float floats
    ctypedef double doubles
    floats splat_floats(float) nogil
    doubles splat_doubles(double) nogil
    floats abs_floats(floats) nogil
    doubles abs_doubles(doubles) nogil

ctypedef fused vector:
    floats
    doubles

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

# How two values of one feature enter the sum: the numbers of Term in geometry.py, and a type for each.
cdef enum:
    PRODUCT, OVERLAP, ABSOLUTE, SQUARE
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


cdef inline vector splat(stored x, const vector* kind) noexcept nogil:
    if vector is floats:
        return splat_floats(x)
    else:
        return splat_doubles(x)


cdef inline vector absolute(vector v) noexcept nogil:
    if vector is floats:
        return abs_floats(v)
    else:
        return abs_doubles(v)


cdef inline vector add_term(term kind, vector total, vector x, vector z) noexcept nogil:
    cdef vector difference = x - z
    if term is Product:
        return total + x * z
    elif term is Overlap:  # |x - z| = |x| + |z| - overlap, and the overlap is 0 where either value is
        return total + (absolute[vector](x) + absolute[vector](z) - absolute[vector](difference))
    elif term is Absolute:
        return total - absolute[vector](difference)
    else:
        return total - difference * difference * splat[float, vector](0.5, NULL)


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


cdef inline void dense_sums(line* shape, term kind, const stored* values, const Py_ssize_t* group, Py_ssize_t width,
                            const vector* panel, vector* tile) noexcept nogil:
    """tile[r, lane] = the sum over features of the terms of row group[r] and the panel's row `lane`."""
    cdef Py_ssize_t length = sizeof(line) // sizeof(vector), span = min(<Py_ssize_t>STRIP, length), strip, k, r, v
    cdef vector[GROUP * 4] sums
    cdef vector x
    for strip in range(length // span):
        for r in range(GROUP):
            for v in range(span):
                sums[4 * r + v] = splat[float, vector](0, NULL)
        for k in range(width):
            for r in range(GROUP):
                x = splat[stored, vector](values[group[r] * width + k], NULL)
                for v in range(span):
                    sums[4 * r + v] = add_term[term, vector](kind, sums[4 * r + v], x, panel[k * length + strip * span + v])
        for r in range(GROUP):
            for v in range(span):
                tile[r * length + strip * span + v] = sums[4 * r + v]


cdef inline void sparse_sums(line* shape, term kind, const stored* values, const Py_ssize_t* group, const Rows* rows,
                             const vector* panel, const int32_t* slots, vector* tile) noexcept nogil:
    """As `dense_sums`, over the non-zero features of the streamed rows."""
    cdef Py_ssize_t length = sizeof(line) // sizeof(vector), r, k, v
    cdef vector[LANES] sums
    cdef vector x
    cdef const vector* part
    for r in range(GROUP):
        for v in range(length):
            sums[v] = splat[float, vector](0, NULL)
        for k in range(rows.starts[group[r]], rows.starts[group[r] + 1]):
            x, part = splat[stored, vector](values[k], NULL), panel + slots[rows.features[k]] * length
            for v in range(length):
                sums[v] = add_term[term, vector](kind, sums[v], x, part[v])
        for v in range(length):
            tile[r * length + v] = sums[v]


cdef inline void tile_sums(line* shape, int kind, const stored* values, const Py_ssize_t* group, const Rows* rows,
                           const vector* panel, const int32_t* slots, vector* tile) noexcept nogil:
    if rows.starts != NULL and kind == PRODUCT:
        sparse_sums[line, Product, stored, vector](shape, NULL, values, group, rows, panel, slots, tile)
    elif rows.starts != NULL:
        sparse_sums[line, Overlap, stored, vector](shape, NULL, values, group, rows, panel, slots, tile)
    elif kind == PRODUCT:
        dense_sums[line, Product, stored, vector](shape, NULL, values, group, rows.width, panel, tile)
    elif kind == ABSOLUTE:
        dense_sums[line, Absolute, stored, vector](shape, NULL, values, group, rows.width, panel, tile)
    else:
        dense_sums[line, Square, stored, vector](shape, NULL, values, group, rows.width, panel, tile)
