// SMO's steps on a float32 block that is on the GPU, by the rule of _smo.pyx.
//
// One block of THREADS threads does it all. Each keeps EACH variables in registers, and a step is two searches for a
// maximum. With two groups, the steps alternate between them.

typedef long long Index;

constexpr int WARPS = THREADS / 32;
#define HIDDEN __int_as_float(0xff800000)  // minus infinity: adding it takes a variable out of a search

struct Entry { float score, f; int index; };

// The first lane with the highest score.
__device__ __forceinline__ int best_lane(float score) {
#if __CUDA_ARCH__ >= 800
    const int bits = __float_as_int(score), key = bits ^ (bits >> 31 & 0x7fffffff);  // integers in the floats' order
    return __ffs(__ballot_sync(~0u, key == __reduce_max_sync(~0u, key))) - 1;
#else
    float most = score;
    for (int apart = 16; apart; apart /= 2) most = fmaxf(most, __shfl_xor_sync(~0u, most, apart));
    return __ffs(__ballot_sync(~0u, !(score < most))) - 1;
#endif
}

// The best of all threads' entries, and whether any thread's `flag` is set.
__device__ __forceinline__ Entry best_of(Entry own, Entry* board, bool& flag) {
    if (threadIdx.x % 32 == best_lane(own.score)) board[threadIdx.x / 32] = own;
    flag = __syncthreads_or(flag);
    return board[best_lane(board[threadIdx.x % WARPS].score)];
}

// `vectors` holds f, beta, low and high, and then takes the number of steps. f is measured from a level near its middle.
extern "C" __global__ void __launch_bounds__(THREADS, 1) steps(
    const float* __restrict__ matrix, double* vectors, Index count, Index split, double tolerance, Index limit
) {
    __shared__ Entry boards[2][WARPS];
    const int t = threadIdx.x, size = count;
    double* const beta = vectors + size;
    const double *low = beta + size, *high = low + size;
    const float tol = tolerance;
    float f[EACH], diagonal[EACH], no_rise[EACH], no_fall[EACH], first[EACH];
#pragma unroll
    for (int e = 0; e < EACH; e++) {
        const int k = t + e * THREADS;
        f[e] = k < size ? vectors[k] : 0;
        diagonal[e] = k < size ? matrix[k * size + k] : 0;
        no_rise[e] = k < size && beta[k] < high[k] ? 0 : HIDDEN;
        no_fall[e] = k < size && beta[k] > low[k] ? 0 : HIDDEN;
    }

    int done = 0, i = -1, j = -1;
    double risen = 0, fallen = 0;  // the last pair's new values, stored once every thread has read the old ones
    for (int group = 0, calm = 0;; group ^= GROUPS - 1) {
        const auto outside = [&](int e) { return GROUPS == 2 && (t + e * THREADS >= split) != group; };
        Entry own = {HIDDEN, 0, 0};
        bool violating = false;
#pragma unroll
        for (int e = 0; e < EACH; e++)
            if (!outside(e) && f[e] + no_rise[e] > own.score) own.score = f[e], own.index = t + e * THREADS;
        const Entry rising = best_of(own, boards[0], violating);
        if (t == 0 && i >= 0) beta[i] = risen, beta[j] = fallen;
        if (calm == GROUPS || done == limit) break;

        const float* const row = matrix + rising.index * size;
        const float centre = row[rising.index], floor = 1.2e-7f * fabsf(centre) + 1e-30f;
#pragma unroll
        for (int e = 0; e < EACH; e++) first[e] = t + e * THREADS < size ? row[t + e * THREADS] : 0;
        own = {0, 0, 0};
#pragma unroll
        for (int e = 0; e < EACH; e++) {
            const float slope = outside(e) ? HIDDEN : rising.score - f[e] + no_fall[e];
            const float gain = __fdividef(slope * fabsf(slope), fmaxf(centre + diagonal[e] - 2 * first[e], floor));
            violating |= slope > tol;
            if (gain > own.score) own = {gain, f[e], t + e * THREADS};
        }
        const Entry falling = best_of(own, boards[1], violating);
        i = -1, calm++;
        if (!violating || !(falling.score > 0)) continue;

        const int a = rising.index, b = falling.index;
        const float* const other = matrix + b * size;
#pragma unroll
        for (int e = 0; e < EACH; e++) first[e] -= t + e * THREADS < size ? other[t + e * THREADS] : 0;
        const double old_a = beta[a], old_b = beta[b], high_a = high[a], low_b = low[b];
        const float newton = __fdividef(rising.score - falling.f, fmaxf(centre + other[b] - 2 * row[b], floor));
        const double step = fmin((double)newton, fmin(high_a - old_a, old_b - low_b));
        if (!(step > 0 && step < 1e38)) continue;
        risen = step == high_a - old_a ? high_a : fmin(old_a + step, high_a);
        fallen = step == old_b - low_b ? low_b : fmax(old_b - step, low_b);
        i = a, j = b, calm = 0, done++;
#pragma unroll
        for (int e = 0; e < EACH; e++) f[e] -= (float)step * first[e];
        if (t == a % THREADS || t == b % THREADS) {
#pragma unroll
            for (int e = 0; e < EACH; e++) {
                if (t + e * THREADS == a) no_rise[e] = risen < high_a ? 0 : HIDDEN, no_fall[e] = 0;
                if (t + e * THREADS == b) no_rise[e] = 0, no_fall[e] = fallen > low_b ? 0 : HIDDEN;
            }
        }
    }
#pragma unroll
    for (int e = 0; e < EACH; e++)
        if (t + e * THREADS < size) vectors[t + e * THREADS] = f[e];
    if (t == 0) vectors[4 * size] = done;
}
