/* Vectors of OX_LANES elements. In plain C a vector is one element. */
#ifndef OX_VECTOR_H
#define OX_VECTOR_H

#include <stddef.h>

#include "ox_math.h"

#if defined(OX_UNIT_NEON) || defined(OX_UNIT_DOTPROD)
#define OX_ARM 1
#include <arm_neon.h>
#elif OX_LANES >= 8
#define OX_AVX 1 /* written as assembly: immintrin.h alone takes half a second to compile */
#endif

#if OX_LANES > 1
#define OX_VECTOR(bytes) __attribute__((vector_size(bytes), aligned(1), may_alias))
#define OX_PREFETCH(address) __builtin_prefetch((const void *)(address), 0, 2) /* to L2 */
#define OX_PREFETCH_NEAR(address) __builtin_prefetch((const void *)(address), 0, 3)
#define OX_CONVERT(vector, type) __builtin_convertvector(vector, type)
#define OX_LANE(vector, lane) (vector)[lane]
#else
#define OX_VECTOR(bytes)
#define OX_PREFETCH(address) (void)(address)
#define OX_PREFETCH_NEAR(address) (void)(address)
#define OX_CONVERT(vector, type) (type)(vector)
#define OX_LANE(vector, lane) (vector)
#endif

typedef float ox_floats OX_VECTOR(4 * OX_LANES);
typedef int32_t ox_ints OX_VECTOR(4 * OX_LANES);
typedef uint32_t ox_words OX_VECTOR(4 * OX_LANES); /* sums that may wrap around */
typedef int16_t ox_shorts OX_VECTOR(4 * OX_LANES);

#define OX_AT(type, pointer) (*(type *)(pointer))
#define OX_LOAD(type, pointer) (*(const type *)(pointer))

OX_SCALAR ox_floats ox_splat(float x) {
    const ox_floats zero = {0};
    return x - zero;
}

/* sum + a * b */
OX_SCALAR ox_floats ox_add_product(ox_floats sum, ox_floats a, ox_floats b) {
#if defined(OX_AVX)
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#elif defined(OX_ARM)
    return (ox_floats)vfmaq_f32((float32x4_t)sum, (float32x4_t)a, (float32x4_t)b);
#else
    return sum + a * b;
#endif
}

/* Gives b where either is NaN. */
OX_SCALAR ox_floats ox_larger(ox_floats a, ox_floats b) {
#if defined(OX_AVX)
    __asm__("vmaxps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    return a;
#elif OX_LANES > 1
    const ox_ints first = a > b;
    return (ox_floats)(((ox_ints)a & first) | ((ox_ints)b & ~first));
#else
    return a > b ? a : b;
#endif
}

OX_SCALAR float ox_total(ox_floats v) {
#if OX_LANES > 1
    typedef float quad __attribute__((vector_size(16)));
    const union { ox_floats whole; quad part[OX_LANES / 4]; } split = {v};
    quad sum = split.part[0];
    for (int k = 1; k < OX_LANES / 4; k++) sum += split.part[k];
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
#else
    return v;
#endif
}

#endif
