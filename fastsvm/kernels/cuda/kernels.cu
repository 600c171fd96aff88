// Kernel values on the GPU. geometry.py has the formulas.
//
// Compiled once for each REAL (float or double), TERM and FINISH. No sum is made with atomics, so results repeat.

typedef REAL real;
typedef long long Index;

enum { PRODUCT, OVERLAP, ABSOLUTE, SQUARE };  // the numbers of Term and Finish in geometry.py
enum { EXPONENTIAL, POWER, TANH, TANIMOTO };

constexpr int THREADS = 256, WARPS = THREADS / 32;

__device__ __forceinline__ real add_term(real total, real x, real z) {
    if (TERM == PRODUCT) return total + x * z;
    if (TERM == OVERLAP) return total + (fabs(x) + fabs(z) - fabs(x - z));
    if (TERM == ABSOLUTE) return total - fabs(x - z);
    return total - real(0.5) * ((x - z) * (x - z));
}

// The kernel value, from the sum over the features and the sum of the two rows' norms.
__device__ __forceinline__ real finish(real sum, real norms, real coef0, int degree) {
    if (FINISH == EXPONENTIAL) {
        if (TERM <= OVERLAP) sum -= norms;
        return exp2(sizeof(real) == 8 && sum > 0 ? real(0) : sum);  // rounding can leave a distance slightly negative
    }
    if (FINISH == TANH) return tanh(sum + coef0);
    if (FINISH == TANIMOTO) return norms > 0 ? sum / (2 * norms - sum) : real(1);
    real base = sum + coef0, power = 1;
    for (; degree > 1; degree >>= 1, base *= base)
        if (degree & 1) power *= base;
    return degree ? power * base : power;
}

template <int LANES> __device__ __forceinline__ double sum_over_lanes(double value) {
    for (int apart = LANES / 2; apart; apart /= 2) value += __shfl_xor_sync(~0u, value, apart);
    return value;
}

// Dense rows with few features: sums, kernel values and their weighted totals without leaving the registers.
//
// A block of 16 x 16 threads takes TILE rows against `span` columns, a square tile at a time and SLAB features at a
// time. A thread has two packs of rows and two of columns, half a tile apart, so that its loads meet no bank twice.

constexpr int PACK = 16 / sizeof(real), OWN = 2 * PACK, TILE = 16 * OWN, SLAB = 8;
struct __align__(16) Pack { real at[PACK]; };

__device__ __forceinline__ int place(int thread, int own) { return own / PACK * (TILE / 2) + thread * PACK + own % PACK; }

// With weights, sums[row][blockIdx.x] gets the total over this block's columns. Without, `block` gets the values.
extern "C" __global__ void __launch_bounds__(THREADS, 2) fused(
    const real* __restrict__ left, const double* __restrict__ left_norms, const Index* __restrict__ rows, Index height,
    const real* __restrict__ right, const double* __restrict__ right_norms, const Index* __restrict__ columns,
    Index length, Index width, Index span, double coef0, Index degree, const double* __restrict__ weights,
    double* __restrict__ sums, real* __restrict__ block
) {
    __shared__ Pack slabs[2][SLAB][TILE / PACK + 1];
    __shared__ real norms[2][TILE], factors[TILE];
    __shared__ double totals[TILE];
    const int t = threadIdx.x, across = t % 16, down = t / 16, line = t / (SLAB / PACK), part = t % (SLAB / PACK) * PACK;
    const Index top = (Index)blockIdx.y * TILE, end = min(length, (blockIdx.x + 1) * span);
    const real* own_row = left + rows[min(top + line, height - 1)] * width + part;
    if (t < TILE) norms[0][t] = left_norms[rows[min(top + t, height - 1)]], totals[t] = 0;

    for (Index first = blockIdx.x * span; first < end; first += TILE) {
        const real* own_column = right + columns[min(first + line, end - 1)] * width + part;
        Pack next[2] = {*(const Pack*)own_row, *(const Pack*)own_column};
        real tile[OWN][OWN] = {};
        __syncthreads();
        if (t < TILE) {
            norms[1][t] = right_norms[columns[min(first + t, end - 1)]];
            factors[t] = weights && first + t < end ? weights[first + t] : 0;
        }
        for (int done = SLAB; done <= width; done += SLAB) {
#pragma unroll
            for (int k = 0; k < 2 * PACK; k++) ((real*)slabs[k / PACK][part + k % PACK])[line] = next[k / PACK].at[k % PACK];
            __syncthreads();
            if (done < width) next[0] = *(const Pack*)(own_row + done), next[1] = *(const Pack*)(own_column + done);
#pragma unroll
            for (int k = 0; k < SLAB; k++) {
                const Pack x[2] = {slabs[0][k][down], slabs[0][k][down + 16]};
                const Pack z[2] = {slabs[1][k][across], slabs[1][k][across + 16]};
#pragma unroll
                for (int r = 0; r < OWN; r++)
#pragma unroll
                    for (int c = 0; c < OWN; c++)
                        tile[r][c] = add_term(tile[r][c], x[r / PACK].at[r % PACK], z[c / PACK].at[c % PACK]);
            }
            __syncthreads();
        }
#pragma unroll
        for (int r = 0; r < OWN; r++) {
            const int row = place(down, r);
            real total = 0;
#pragma unroll
            for (int c = 0; c < OWN; c++) {
                tile[r][c] = finish(tile[r][c], norms[0][row] + norms[1][place(across, c)], coef0, degree);
                total += factors[place(across, c)] * tile[r][c];
            }
            if (weights) {
                const double whole = sum_over_lanes<16>(total);
                if (across == 0) totals[row] += whole;
            } else if (top + row < height) {
#pragma unroll
                for (int c = 0; c < OWN; c++)
                    if (first + place(across, c) < end) block[(top + row) * length + first + place(across, c)] = tile[r][c];
            }
        }
    }
    __syncthreads();
    if (weights && t < TILE && top + t < height) sums[(top + t) * gridDim.x + blockIdx.x] = totals[t];
}

// The kernels below give a warp to each row.
#define WARP_TAKES(row, count) \
    const Index row = (Index)blockIdx.x * WARPS + threadIdx.x / 32; \
    const int lane = threadIdx.x % 32; \
    if (row >= count) return

// The sum of each row of `parts`, in an order that depends on their length alone.
extern "C" __global__ void add_up(const double* parts, Index height, Index length, double* out) {
    WARP_TAKES(row, height);
    double total = 0;
    for (Index k = lane; k < length; k += 32) total += parts[row * length + k];
    total = sum_over_lanes<32>(total);
    if (lane == 0) out[row] = total;
}

// Turn a stored tile of sums into kernel values. They are weighted and added to `sums`, or else written to `block`.
extern "C" __global__ void finish_tile(
    const real* __restrict__ tile, const double* left_norms, const Index* rows, Index height,
    const double* __restrict__ column_norms, Index length, double coef0, Index degree,
    const double* __restrict__ weights, double* sums, real* __restrict__ block, Index stride
) {
    WARP_TAKES(row, height);
    const real own = left_norms[rows[row]];
    double total = 0;
#pragma unroll 4
    for (Index k = lane; k < length; k += 32) {
        const real value = finish(tile[row * length + k], own + (real)column_norms[k], coef0, degree);
        if (weights) total += weights[k] * value;
        else block[row * stride + k] = value;
    }
    total = sum_over_lanes<32>(total);
    if (weights && lane == 0) sums[row] += total;
}

// Sparse rows. Some columns are transposed into a dense panel, with a line for each feature that they use.

// slots[feature] becomes its line, from 1 up, and stays 0 for the unused ones. slots[width] counts.
extern "C" __global__ void claim_lines(
    const Index* starts, const int* features, const Index* columns, Index length, int* slots, Index width
) {
    WARP_TAKES(column, length);
    for (Index k = starts[columns[column]] + lane; k < starts[columns[column] + 1]; k += 32)
        if (atomicCAS(slots + features[k], 0, -1) == 0) slots[features[k]] = 1 + atomicAdd(slots + width, 1);
}

// Write sparse rows into zeroed memory: into a panel or, without `slots`, as dense rows.
extern "C" __global__ void scatter(
    const real* values, const Index* starts, const int* features, const Index* chosen, Index count, const int* slots,
    real* out, Index stride
) {
    WARP_TAKES(row, count);
    for (Index k = starts[chosen[row]] + lane; k < starts[chosen[row] + 1]; k += 32)
        out[slots ? slots[features[k]] * stride + row : row * stride + features[k]] = values[k];
}

// Each row's sums against a run of 32 packs of the panel, whose `stride` is a multiple of that.
extern "C" __global__ void sparse_sums(
    const real* __restrict__ values, const Index* starts, const int* __restrict__ features, const Index* rows,
    Index height, const int* __restrict__ slots, const real* __restrict__ panel, Index stride, Index length, real* tile
) {
    WARP_TAKES(row, height);
    const Index first = (blockIdx.y * 32 + lane) * PACK, end = starts[rows[row] + 1];
    real sums[PACK] = {};
#pragma unroll 4
    for (Index k = starts[rows[row]]; k < end; k++) {
        const Pack z = *(const Pack*)(panel + slots[features[k]] * stride + first);
        for (int c = 0; c < PACK; c++) sums[c] = add_term(sums[c], values[k], z.at[c]);
    }
    for (int c = 0; c < PACK; c++)
        if (first + c < length) tile[row * length + first + c] = sums[c];
}

// The linear kernel: each row times one dense vector. Dense rows have no `starts`, and lie `stride` apart.
extern "C" __global__ void dots(
    const real* values, const Index* starts, const int* features, Index width, Index stride, const Index* rows,
    Index height, const double* normal, double* out
) {
    WARP_TAKES(row, height);
    const Index begin = starts ? starts[rows[row]] : rows[row] * stride;
    const Index end = starts ? starts[rows[row] + 1] : begin + width;
    double total = 0;
    for (Index k = begin + lane; k < end; k += 32) total += values[k] * normal[starts ? features[k] : k - begin];
    total = sum_over_lanes<32>(total);
    if (lane == 0) out[row] = total;
}
