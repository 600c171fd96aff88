# One panel against six rows: the innermost loops.
#
# A panel is up to 256 bytes' worth of rows (64 in float32), transposed, so that one line holds one feature
# of all of them. Other rows stream past it as they are stored, dense or sparse, and each of their values meets
# a whole line. Vector lanes never mix, so a kernel value does not depend on its neighbours or on the thread.

from libc.stdint cimport int32_t, int64_t, uint8_t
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
    typedef unsigned char bytes __attribute__((vector_size(VECTOR), may_alias));
    typedef long long bits __attribute__((vector_size(VECTOR)));
    #define SPLAT(type, x) ((x) - (type){0})
    #define UNSIGNED(type, v, minus_zero) ((type)((bits)(v) & ~(bits)SPLAT(type, minus_zero)))
    #else
    typedef float floats;
    typedef double doubles;
    typedef unsigned char bytes;
    #define SPLAT(type, x) (x)
    #define UNSIGNED(type, v, minus_zero) ((type)fabs(v))
    #endif
    #define NO_BYTES ((bytes){0})
    #define splat_floats(x) SPLAT(floats, (float)(x))
    #define splat_doubles(x) SPLAT(doubles, (double)(x))
    #define abs_floats(v) UNSIGNED(floats, v, -0.0f)
    #define abs_doubles(v) UNSIGNED(doubles, v, -0.0)
    """
    enum:
        STRIP
    ctypedef float floats
    ctypedef double doubles
    ctypedef unsigned char tallies "bytes"
    const tallies NO_BYTES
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
    bint crowded  # sparse, but a panel uses most features, so feature k simply has line k

# Six streamed rows. Each sum starts from its row's bias plus its lane's.
cdef struct Group:
    const Rows* source
    Py_ssize_t[GROUP] rows
    double[GROUP] biases
    const void* lane_biases
    const int32_t* slots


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


cdef inline Py_ssize_t assign_slots(const Rows* rows, Py_ssize_t first, Py_ssize_t count,
                                    int32_t* slots) noexcept nogil:
    """Give a line to each feature that some sparse rows use, and count the lines. The others share line 0."""
    cdef Py_ssize_t lane, k
    cdef int32_t used = 1, slot
    if rows.crowded:
        return rows.width
    for lane in range(first, first + count):
        for k in range(rows.starts[rows.chosen[lane]], rows.starts[rows.chosen[lane] + 1]):
            slot = slots[rows.features[k]]
            slots[rows.features[k]] = slot + used * (slot == 0)
            used += slot == 0
    return used


cdef inline void pack(line* shape, const stored* values, const Rows* rows, Py_ssize_t first, Py_ssize_t count,
                      real* panel, int32_t* slots) noexcept nogil:
    """Transpose rows into `panel`."""
    cdef Py_ssize_t lanes = sizeof(line) // sizeof(real), lane, k, row
    if rows.starts != NULL:
        memset(panel, 0, assign_slots(rows, first, count, slots) * sizeof(line))
    elif count < lanes:
        memset(panel, 0, rows.width * sizeof(line))
    for lane in range(count):
        row = rows.chosen[first + lane]
        if rows.starts == NULL:
            for k in range(rows.width):
                panel[k * lanes + lane] = <real>values[row * rows.width + k]
        else:
            for k in range(rows.starts[row], rows.starts[row + 1]):
                panel[slots[rows.features[k]] * lanes + lane] = <real>values[k]


cdef inline void pack_bits(const Rows* rows, Py_ssize_t first, Py_ssize_t count, uint8_t* panel,
                           int32_t* slots) noexcept nogil:
    """Transpose sparse rows whose values are all alike into lines of LANES bytes, each 0 or 1."""
    cdef Py_ssize_t lane, k
    memset(panel, 0, assign_slots(rows, first, count, slots) * LANES)
    for lane in range(count):
        for k in range(rows.starts[rows.chosen[first + lane]], rows.starts[rows.chosen[first + lane] + 1]):
            panel[<Py_ssize_t>slots[rows.features[k]] * LANES + lane] = 1


cdef inline void release_slots(const Rows* rows, Py_ssize_t first, Py_ssize_t count, int32_t* slots) noexcept nogil:
    cdef Py_ssize_t lane, k
    for lane in range(first, first + count):
        for k in range(rows.starts[rows.chosen[lane]], rows.starts[rows.chosen[lane] + 1]):
            slots[rows.features[k]] = 0


cdef inline void dense_sums(line* shape, term kind, const stored* values, const Group* group, const vector* panel,
                            vector* tile) noexcept nogil:
    """tile[r, lane] = the biases plus the terms of the group's row r and the panel's row `lane`, for all features."""
    cdef Py_ssize_t length = sizeof(line) // sizeof(vector), span = min(<Py_ssize_t>STRIP, length)
    cdef Py_ssize_t width = group.source.width, strip, k, r, v
    cdef const vector* biases = <const vector*>group.lane_biases
    cdef const vector* part
    cdef vector[GROUP * 4] sums
    cdef vector x
    for strip in range(length // span):
        for r in range(GROUP):
            for v in range(span):
                sums[4 * r + v] = splat[double, vector](group.biases[r], NULL) + biases[strip * span + v]
        for k in range(width):
            part = panel + k * length + strip * span
            for r in range(GROUP):
                x = splat[stored, vector](values[group.rows[r] * width + k], NULL)
                for v in range(span):
                    sums[4 * r + v] = add_term[term, vector](kind, sums[4 * r + v], x, part[v])
        for r in range(GROUP):
            for v in range(span):
                tile[r * length + strip * span + v] = sums[4 * r + v]


cdef inline void sparse_sums(line* shape, term kind, const stored* values, const Group* group, const vector* panel,
                             vector* tile) noexcept nogil:
    """As `dense_sums`, over the non-zero features of the group's rows."""
    cdef Py_ssize_t length = sizeof(line) // sizeof(vector), r, k, v
    cdef const vector* biases = <const vector*>group.lane_biases
    cdef const vector* part
    cdef vector[LANES] sums
    cdef vector x
    for r in range(GROUP):
        for v in range(length):
            sums[v] = splat[double, vector](group.biases[r], NULL) + biases[v]
        for k in range(group.source.starts[group.rows[r]], group.source.starts[group.rows[r] + 1]):
            x, part = splat[stored, vector](values[k], NULL), panel + group.slots[group.source.features[k]] * length
            for v in range(length):
                sums[v] = add_term[term, vector](kind, sums[v], x, part[v])
        for v in range(length):
            tile[r * length + v] = sums[v]


cdef inline double sparse_differences(int kind, const stored* values, const Rows* rows, Py_ssize_t row,
                                      const Rows* others, bint single, Py_ssize_t other) noexcept nogil:
    """One pair's `sparse_sums`, biases included, from differences. `single` says that `others` holds float32."""
    cdef Py_ssize_t a = rows.starts[row], b = others.starts[other]
    cdef Py_ssize_t a_end = rows.starts[row + 1], b_end = others.starts[other + 1]
    cdef double total = 0, difference
    cdef bint left, right
    while a < a_end or b < b_end:
        left = b == b_end or (a < a_end and rows.features[a] <= others.features[b])
        right = a == a_end or (b < b_end and others.features[b] <= rows.features[a])
        difference = values[a] if left else 0
        if right:
            difference -= (<const float*>others.values)[b] if single else (<const double*>others.values)[b]
        total -= 0.5 * difference * difference if kind == PRODUCT else fabs(difference)
        a, b = a + left, b + right
    return total


cdef inline void counted_sums(line* shape, real unit, const Group* group, const tallies* panel,
                              real* tile) noexcept nogil:
    """As `sparse_sums` where every term is `unit`: shared features are counted in bytes, 255 at a time."""
    cdef Py_ssize_t lanes = sizeof(line) // sizeof(real), length = LANES // sizeof(tallies), r, k, v, begin, end
    cdef tallies[LANES] counts
    cdef const real* so_far
    cdef real bias
    for r in range(GROUP):
        begin, end = group.source.starts[group.rows[r]], group.source.starts[group.rows[r] + 1]
        so_far, bias = <const real*>group.lane_biases, <real>group.biases[r]
        while True:
            for v in range(length):
                counts[v] = NO_BYTES
            for k in range(begin, min(end, begin + 255)):
                for v in range(length):
                    counts[v] += panel[group.slots[group.source.features[k]] * length + v]
            for v in range(lanes):
                tile[r * lanes + v] = (bias + so_far[v]) + unit * <real><int32_t>(<const uint8_t*>counts)[v]
            begin, so_far, bias = begin + 255, tile + r * lanes, 0
            if begin >= end:
                break


cdef inline void tile_sums(line* shape, int kind, const stored* values, const Group* group, const vector* panel,
                           vector* tile) noexcept nogil:
    if group.source.starts != NULL and kind == PRODUCT:
        sparse_sums[line, Product, stored, vector](shape, NULL, values, group, panel, tile)
    elif group.source.starts != NULL:
        sparse_sums[line, Overlap, stored, vector](shape, NULL, values, group, panel, tile)
    elif kind == PRODUCT:
        dense_sums[line, Product, stored, vector](shape, NULL, values, group, panel, tile)
    elif kind == ABSOLUTE:
        dense_sums[line, Absolute, stored, vector](shape, NULL, values, group, panel, tile)
    else:
        dense_sums[line, Square, stored, vector](shape, NULL, values, group, panel, tile)
