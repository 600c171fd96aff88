"""Kernel values tile by tile: stored as a block, or multiplied by weights and never stored.

Each thread takes whole panels of the output's rows, so threads share nothing and need no reduction.
"""

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid

import numpy as np

ctypedef fused real:
    float
    double

# Values that float32 holds exactly, such as fingerprints, are stored once and serve both precisions.
ctypedef fused stored:
    float
    double

include "fastsvm/kernels/_functions.pxi"
include "fastsvm/kernels/_panel.pxi"

# The numbers of Finish in geometry.py.
cdef enum:
    EXPONENTIAL, POWER, TANH, TANIMOTO

cdef enum:
    FLUSH = 8  # groups summed in the working precision before the sum moves to float64
cdef double PARALLEL_WORK = 8e6  # multiplications, about 150 microseconds; for less, waking a thread does not pay
cdef double SLICE_WORK = 3e9  # per thread between two looks for Ctrl-C
cdef double SHORT = 4096  # a norm up to which a row's products keep their digits

cdef struct Job:
    Rows packed, streamed
    int term, finish, degree
    double coef0, norm_weight  # a sum starts from coef0 + norm_weight * (the two rows' norms)
    double unit  # every non-zero term, if they are all alike, and else 0
    bint packed_single, streamed_single
    bint long_rows, remote  # see `mend`
    # Exactly one of three results. A block, with one row per streamed row:
    void* block
    # or sums with one weight per streamed row, or with a sparse matrix of them and `outputs` columns.
    double* sums
    const double* weights
    const int32_t* weight_starts
    const int32_t* weight_outputs
    Py_ssize_t outputs


cdef inline void mend(const Job* job, const stored* values, const Group* group, Py_ssize_t first, Py_ssize_t count,
                      Py_ssize_t lanes, real* tile) noexcept nogil:
    """Repair the exponents of long sparse rows, whose distances drown in their norms.

    None may be positive, or float32's error would outgrow its bound; seeing to that for all rows costs up to a tenth.
    For remote rows float64 sums differences, if the pair may be close. The other kernel values are 0 either way.
    """
    cdef Py_ssize_t r, lane, row, k
    cdef double norm
    for r in range(GROUP):
        row = group.rows[r]
        norm = job.streamed.norms[row]
        for lane in range(count if norm > SHORT else 0):
            k = r * lanes + lane
            if job.remote and tile[k] > -100 - 1e-9 * norm:
                tile[k] = <real>sparse_differences(
                    job.term, values, &job.streamed, row, &job.packed, job.packed_single,
                    job.packed.chosen[first + lane],
                )
            elif tile[k] > 0:
                tile[k] = 0


cdef inline void finish(line* shape, const Job* job, const Group* group, const real* norms,
                        real* tile) noexcept nogil:
    """Turn a tile of sums into kernel values."""
    cdef Py_ssize_t lanes = sizeof(line) // sizeof(real), r, k
    cdef real own
    cdef real[GROUP * LANES] base
    cdef int degree = job.degree
    if job.finish == EXPONENTIAL:
        for k in range(GROUP * lanes):
            tile[k] = exp2_negative(tile[k])
    elif job.finish == TANIMOTO:
        for r in range(GROUP):
            own = <real>job.streamed.norms[group.rows[r]]
            for k in range(lanes):
                tile[r * lanes + k] = tanimoto(tile[r * lanes + k], 2 * (own + norms[k]))
    elif job.finish == TANH:
        for k in range(GROUP * lanes):
            tile[k] = hyperbolic_tangent(tile[k])
    else:
        for k in range(GROUP * lanes):
            base[k], tile[k] = tile[k], 1
        while degree:
            if degree & 1:
                for k in range(GROUP * lanes):
                    tile[k] *= base[k]
            degree >>= 1
            if degree:
                for k in range(GROUP * lanes):
                    base[k] *= base[k]


cdef void sweep(line* shape, const Job* job, const stored* values, Py_ssize_t first, Py_ssize_t count, real* scratch,
                int32_t* slots) noexcept nogil:
    """Pack `count` rows from `first` on, and stream all the other rows past them."""
    cdef Py_ssize_t lanes = sizeof(line) // sizeof(real), total = job.streamed.count, step, start, r, k, lane
    cdef real* tile = scratch
    cdef real* norms = tile + GROUP * lanes
    cdef real* biases = norms + lanes
    cdef double* sums = <double*>(biases + lanes)
    cdef real* panel = <real*>(sums + job.outputs * lanes)
    cdef double* target
    cdef Group group
    cdef real[GROUP] w
    cdef real[LANES] partial
    cdef double weight

    if job.unit:
        pack_bits(&job.packed, first, count, <uint8_t*>panel, slots)
    elif job.packed_single:
        pack(shape, <const float*>job.packed.values, &job.packed, first, count, panel, slots)
    else:
        pack(shape, <const double*>job.packed.values, &job.packed, first, count, panel, slots)
    for lane in range(lanes):
        weight = job.packed.norms[job.packed.chosen[first + min(lane, count - 1)]]
        norms[lane], biases[lane], partial[lane] = <real>weight, <real>(job.norm_weight * weight), 0
    memset(sums, 0, job.outputs * lanes * sizeof(double))
    group.source, group.lane_biases, group.slots = &job.streamed, biases, slots

    for step in range((total + GROUP - 1) // GROUP):
        start = step * GROUP
        for r in range(GROUP):
            group.rows[r] = job.streamed.chosen[min(start + r, total - 1)]
            group.biases[r] = job.coef0 + job.norm_weight * job.streamed.norms[group.rows[r]]
        if job.unit:
            counted_sums(shape, <real>job.unit, &group, <tallies*>panel, tile)
        elif real is float:
            tile_sums[line, stored, floats](shape, job.term, values, &group, <floats*>panel, <floats*>tile)
        else:
            tile_sums[line, stored, doubles](shape, job.term, values, &group, <doubles*>panel, <doubles*>tile)
        if job.long_rows:
            mend(job, values, &group, first, count, lanes, tile)
        finish(shape, job, &group, norms, tile)

        if job.block != NULL:
            for r in range(min(<Py_ssize_t>GROUP, total - start)):
                k = (start + r) * job.packed.count + first
                if count == lanes:  # a constant length makes this a few vector moves
                    memcpy(<real*>job.block + k, tile + r * lanes, sizeof(line))
                else:
                    memcpy(<real*>job.block + k, tile + r * lanes, count * sizeof(real))
        elif job.weight_starts != NULL:
            for r in range(min(<Py_ssize_t>GROUP, total - start)):
                for k in range(job.weight_starts[start + r], job.weight_starts[start + r + 1]):
                    weight, target = job.weights[k], sums + job.weight_outputs[k] * lanes
                    for lane in range(lanes):
                        target[lane] += weight * tile[r * lanes + lane]
        else:
            for r in range(GROUP):
                w[r] = <real>job.weights[start + r] if start + r < total else <real>0
            for lane in range(lanes):
                partial[lane] += (
                    w[0] * tile[lane] + w[1] * tile[lanes + lane] + w[2] * tile[2 * lanes + lane]
                    + w[3] * tile[3 * lanes + lane] + w[4] * tile[4 * lanes + lane] + w[5] * tile[5 * lanes + lane]
                )
            if step % FLUSH == FLUSH - 1 or start + GROUP >= total:
                for lane in range(lanes):
                    sums[lane] += partial[lane]
                    partial[lane] = 0

    for lane in range(count):
        for k in range(job.outputs):
            job.sums[(first + lane) * job.outputs + k] = sums[k * lanes + lane]
    if job.packed.starts != NULL and not job.packed.crowded:
        release_slots(&job.packed, first, count, slots)


cdef void sweep_panel(const Job* job, const stored* values, Py_ssize_t panel, real* scratch,
                      int32_t* slots) noexcept nogil:
    cdef Py_ssize_t lanes = LINE // sizeof(real), count = min(lanes, job.packed.count - panel * lanes)
    if stored is double and real is float:
        pass  # float32 work always has float32 values
    elif count * sizeof(real) <= sizeof(Narrow):
        sweep(<Narrow*>NULL, job, values, panel * lanes, count, scratch, slots)
    else:
        sweep(<Wide*>NULL, job, values, panel * lanes, count, scratch, slots)


cdef Rows describe(points, values, const Py_ssize_t[::1] chosen):
    """Pointers into `points`, which the caller keeps alive."""
    cdef const double[::1] norms = points.norms
    cdef const int64_t[::1] starts = points.starts
    cdef const int32_t[::1] features = points.features
    cdef const unsigned char[::1] raw = values.view(np.uint8)
    cdef Rows rows = Rows(NULL, NULL, NULL, &norms[0], &chosen[0], chosen.shape[0], points.width, points.crowded)
    if raw.shape[0]:
        rows.values = &raw[0]
    if starts is not None:
        rows.starts = &starts[0]
        rows.features = &features[0] if features.shape[0] else NULL
    return rows


cdef run(Job* job, geometry, packed, packed_rows, streamed, streamed_rows, dtype, int threads):
    cdef bint single = dtype is np.float32
    cdef Py_ssize_t lanes = LINE // (4 if single else 8), panels = (len(packed_rows) + lanes - 1) // lanes
    cdef double work = lanes * len(streamed_rows) * streamed.cost * (1 if single else 2)
    if work == 0 or panels == 0:
        return
    packed_values, streamed_values = packed.values(dtype), streamed.values(dtype)
    job.packed = describe(packed, packed_values, packed_rows)
    job.streamed = describe(streamed, streamed_values, streamed_rows)
    job.packed_single, job.streamed_single = packed_values.itemsize == 4, streamed_values.itemsize == 4
    job.term, job.finish, job.degree, job.coef0 = geometry.term, geometry.finish, geometry.degree, geometry.coef0
    job.long_rows = job.finish == EXPONENTIAL and geometry.sparse and streamed.largest_norm > SHORT
    job.remote = geometry.remote and not single
    if job.remote and not geometry.sparse:
        job.term = SQUARE
    job.norm_weight = -1 if job.finish == EXPONENTIAL and job.term <= OVERLAP else 0
    if packed.unit and packed.unit == streamed.unit:
        job.unit = packed.unit**2 if job.term == PRODUCT else 2 * abs(packed.unit)

    threads = 1 if work * panels < PARALLEL_WORK else min(threads, panels)
    cdef Py_ssize_t lines = GROUP + 3 + 2 * job.outputs + packed.features_among(lanes)
    cdef unsigned char[:, ::1] scratch = np.empty((threads, (lines + 1) * LINE), np.uint8)
    cdef int32_t[:, ::1] slots = np.zeros((threads, packed.width + 16 if job.packed.starts != NULL else 1), np.int32)
    cdef Py_ssize_t skip = 64 - <size_t>&scratch[0, 0] % 64, first = 0, last, panel
    cdef int me
    if job.packed.crowded:
        slots.base[:] = np.arange(slots.shape[1])
    while first < panels:
        last = min(panels, first + threads * (1 + <Py_ssize_t>(SLICE_WORK / work)))
        for panel in prange(first, last, nogil=True, schedule="guided", num_threads=threads):
            me = threadid()
            if single:
                sweep_panel(job, <const float*>job.streamed.values, panel, <float*>&scratch[me, skip], &slots[me, 0])
            elif job.streamed_single:
                sweep_panel(job, <const float*>job.streamed.values, panel, <double*>&scratch[me, skip], &slots[me, 0])
            else:
                sweep_panel(job, <const double*>job.streamed.values, panel, <double*>&scratch[me, skip], &slots[me, 0])
        PyErr_CheckSignals()
        first = last


def block(geometry, points, rows, columns, out, int threads):
    """Fill `out`, C-ordered float32 or float64, with the kernel values of `rows` against `columns`."""
    cdef Job job
    cdef unsigned char[:, ::1] raw
    if out.size:
        raw = out.view(np.uint8)
        memset(&job, 0, sizeof(job))
        job.block = &raw[0, 0]
        run(&job, geometry, points, columns, points, rows, out.dtype.type, threads)


def apply(geometry, row_points, rows, column_points, columns, weights, dtype, int threads):
    """K(rows, columns) @ weights, for a float64 vector or a CSR matrix with 32-bit indices."""
    cdef Job job
    cdef const double[::1] values = weights if weights.ndim == 1 else weights.data
    cdef const int32_t[::1] starts, outputs
    out = np.zeros((len(rows), *weights.shape[1:]))
    cdef double[::1] sums = out.reshape(-1)
    if sums.shape[0] and values.shape[0]:
        memset(&job, 0, sizeof(job))
        job.sums, job.weights, job.outputs = &sums[0], &values[0], sums.shape[0] // len(rows)
        if weights.ndim == 2:
            starts, outputs = weights.indptr, weights.indices
            job.weight_starts, job.weight_outputs = &starts[0], &outputs[0]
        run(&job, geometry, row_points, rows, column_points, columns, dtype, threads)
    return out
