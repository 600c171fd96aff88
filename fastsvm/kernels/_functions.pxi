# The kernel functions, written so that a loop over them vectorises. Calls to libm would not.

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

cdef extern from "<math.h>" nogil:
    float fabsf(float)
    double fabs(double)


cdef inline real magnitude(real x) noexcept nogil:
    if real is float:
        return fabsf(x)
    else:
        return fabs(x)


cdef inline real exp2_negative(real x) noexcept nogil:
    """2^x for x <= 0, to about one unit in the last place; exactly 0 well before the slow subnormal numbers.

    Adding 1.5 * 2^(bits of the mantissa) rounds x to an integer n and leaves n in the lowest bits. A polynomial
    gives 2^(x - n) on [-1/2, 1/2], and n is added to its exponent.
    """
    cdef real shifted, r, p
    cdef uint32_t n32 = 0, p32 = 0
    cdef uint64_t n64 = 0, p64 = 0
    if real is float:
        shifted = x + <float>12582912.0
        r = x - (shifted - <float>12582912.0)
        p = <float>0.0013264729095764562 * r + <float>0.009671512639846478
        p = p * r + <float>0.0555073373724675
        p = p * r + <float>0.2402224208549524
        p = p * r + <float>0.6931469776025203
        p = p * r + <float>1.0
        memcpy(&n32, &shifted, 4)
        memcpy(&p32, &p, 4)
        p32 += n32 << 23
        memcpy(&p, &p32, 4)
        return <float>0 if x < <float>-100 else p
    else:
        x = 0.0 if x > 0 else x  # rounding can leave a squared distance slightly negative
        shifted = x + 6755399441055744.0
        r = x - (shifted - 6755399441055744.0)
        p = 4.4549605981865186e-10 * r + 7.072585949269223e-09
        p = p * r + 1.0178062445845774e-07
        p = p * r + 1.321544258792169e-06
        p = p * r + 1.525273382983612e-05
        p = p * r + 0.0001540353044173605
        p = p * r + 0.0013333558146416936
        p = p * r + 0.009618129107606888
        p = p * r + 0.0555041086648216
        p = p * r + 0.24022650695910097
        p = p * r + 0.6931471805599453
        p = p * r + 1.0
        memcpy(&n64, &shifted, 8)
        memcpy(&p64, &p, 8)
        p64 += n64 << 52
        memcpy(&p, &p64, 8)
        return 0.0 if x < -960 else p


cdef inline real hyperbolic_tangent(real x) noexcept nogil:
    cdef real e = exp2_negative(<real>-2.8853900817779268 * magnitude(x))  # exp(-2|x|)
    cdef real value = (<real>1 - e) / (<real>1 + e)
    return -value if x < 0 else value


cdef inline real tanimoto(real product, real squares) noexcept nogil:
    """Two empty rows count as identical."""
    return product / (squares - product) if squares > 0 else <real>1
