"""The first compiled module to be imported, which loads the OpenMP runtime."""

cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define OPENMP_LIMIT omp_get_max_threads()
    #else
    #define OPENMP_LIMIT 0
    #endif
    """
    int OPENMP_LIMIT


def openmp_limit():
    """OpenMP's current maximum number of threads, or 0 in a build without OpenMP."""
    return OPENMP_LIMIT
