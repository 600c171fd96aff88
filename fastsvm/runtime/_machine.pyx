"""Which instruction sets the processor runs."""

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GNUC__) && !defined(_WIN32)
    #define CPU_HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define CPU_HAS(feature) 0
    #endif
    #define RUNS_AVX2 (CPU_HAS("avx2") && CPU_HAS("fma"))
    #define RUNS_AVX512 (CPU_HAS("avx512f") && CPU_HAS("avx512dq") && CPU_HAS("avx512bw") && CPU_HAS("avx512vl"))
    """
    bint RUNS_AVX2, RUNS_AVX512


def instruction_sets():
    """The variants that this processor can run, slowest first."""
    runs = {"baseline": True, "avx2": RUNS_AVX2, "avx512": RUNS_AVX512}
    return [name for name in runs if runs[name]]
