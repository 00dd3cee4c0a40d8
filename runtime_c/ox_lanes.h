/* What vectorised loops are made of. Each function gives the bits of its scalar form in each lane.
 * It follows a unit's header, which defines OX_OWN_NAME for each that it has a better form of. */
#ifndef OX_LANES_H
#define OX_LANES_H

#include "ox_scalar.h"
#include "ox_vector.h"

/* f(lane, a, b) for each lane. A vector that is initialised from another's lanes is a shuffle. */
#define OX_FOUR(f, k, a, b) f(k, a, b), f(k + 1, a, b), f(k + 2, a, b), f(k + 3, a, b)
#define OX_EACH_4(f, a, b) OX_FOUR(f, 0, a, b)
#define OX_EACH_8(f, a, b) OX_EACH_4(f, a, b), OX_FOUR(f, 4, a, b)
#define OX_EACH_16(f, a, b) OX_EACH_8(f, a, b), OX_FOUR(f, 8, a, b), OX_FOUR(f, 12, a, b)
#define OX_EACH_OF(lanes) OX_EACH_##lanes
#define OX_EACH_FOR(lanes) OX_EACH_OF(lanes)
#define OX_EACH(f, a, b) OX_EACH_FOR(OX_LANES)(f, a, b)
#define OX_SPACED(k, x, step) (x)[(k) * (step)]
#define OX_PARTNER(k, x, distance) (x)[(k) ^ (distance)]
#define OX_MULTIPLE(k, step, unused) (uint32_t)(k) * (step)
#define OX_EVEN(k, a, b) (2 * (k) < OX_LANES ? (a)[2 * (k) % OX_LANES] : (b)[(2 * (k) + 1) % OX_LANES])

/* C compilers make one instruction of such a loop, where there is one. */
#define OX_LANEWISE(type, lane)                       \
    type result = {0};                                \
    _Pragma("GCC unroll 16")                          \
    for (int k = 0; k < OX_LANES; k++) result[k] = lane; \
    return result

OX_SCALAR ox_ints ox_splat_int(int64_t x) {
    const ox_ints zero = {0};
    return zero + (int32_t)x;
}

OX_SCALAR ox_ints ox_ramp(int64_t first, int64_t step) {
    const ox_words multiples = {OX_EACH(OX_MULTIPLE, (uint32_t)step, 0)};
    return (ox_ints)(multiples + (uint32_t)first);
}

#ifndef OX_OWN_COMPARISONS
OX_SCALAR ox_ints ox_less_lanes(ox_floats a, ox_floats b) { return a < b; }
OX_SCALAR ox_ints ox_less_equal_lanes(ox_floats a, ox_floats b) { return a <= b; }
OX_SCALAR ox_ints ox_equal_lanes(ox_floats a, ox_floats b) { return a == b; }
#define ox_mask(condition) (condition) /* around any other comparison of floats, unless a choice takes it */
#endif

OX_SCALAR ox_ints ox_choose_ints(ox_ints condition, ox_ints a, ox_ints b) {
    const ox_ints mask = ox_mask(condition);
    return (a & mask) | (b & ~mask);
}

OX_SCALAR ox_floats ox_choose_floats(ox_ints mask, ox_floats a, ox_floats b) {
    return (ox_floats)ox_choose_ints(mask, (ox_ints)a, (ox_ints)b);
}

OX_SCALAR ox_ints ox_swap_ints(ox_ints x, int distance) {
    return (ox_ints){OX_EACH(OX_PARTNER, x, distance)};
}

OX_SCALAR ox_floats ox_swap_floats(ox_floats x, int distance) {
    return (ox_floats){OX_EACH(OX_PARTNER, x, distance)};
}

/* Integers */

#ifndef OX_OWN_EXTREMES
OX_SCALAR ox_ints ox_min_ints(ox_ints a, ox_ints b) { OX_LANEWISE(ox_ints, a[k] < b[k] ? a[k] : b[k]); }
OX_SCALAR ox_ints ox_max_ints(ox_ints a, ox_ints b) { OX_LANEWISE(ox_ints, a[k] > b[k] ? a[k] : b[k]); }
OX_SCALAR ox_floats ox_smaller(ox_floats a, ox_floats b) { return ox_choose_floats(a < b, a, b); }
#endif

OX_SCALAR ox_ints ox_wrap_uint8(ox_ints x) { return x & 0xff; }
OX_SCALAR ox_ints ox_wrap_uint16(ox_ints x) { return x & 0xffff; }
OX_SCALAR ox_ints ox_wrap_int8(ox_ints x) { return (ox_ints)((ox_words)x << 24) >> 24; }
OX_SCALAR ox_ints ox_wrap_int16(ox_ints x) { return (ox_ints)((ox_words)x << 16) >> 16; }

OX_SCALAR ox_ints ox_to_ints(ox_floats x) {
    const ox_ints low = ox_mask(x <= -0x1p31f), high = ox_mask(x >= 0x1p31f);
    const ox_ints inside = ox_mask(x > -0x1p31f) & ox_mask(x < 0x1p31f);
    return OX_CONVERT((ox_floats)((ox_ints)x & inside), ox_ints) | (low & INT32_MIN) | (high & INT32_MAX);
}

#ifndef OX_OWN_QUANTIZE
OX_SCALAR ox_ints ox_quantize_lanes(ox_floats x, ox_ints zero, ox_ints low, ox_ints high) {
    const ox_ints origin = (int32_t)(ox_bits(OX_ROUNDER) + OX_NAN_WRAP) - zero;
    const ox_ints code = (ox_ints)((ox_words)(x + OX_ROUNDER) + OX_NAN_WRAP);
    return ox_min_ints(ox_max_ints(code, origin + low), origin + high) - origin;
}
#endif

/* Floats */

OX_SCALAR ox_words ox_bits_lanes(ox_floats x) { return (ox_words)x; }
OX_SCALAR ox_floats ox_from_bits_lanes(ox_words x) { return (ox_floats)x; }
OX_SCALAR ox_floats ox_abs_lanes(ox_floats x) { return (ox_floats)((ox_words)x & ~OX_SIGN_BIT); }
OX_SCALAR ox_floats ox_floor_lanes(ox_floats x) { OX_LANEWISE(ox_floats, floorf(x[k])); }
OX_SCALAR ox_floats ox_ceil_lanes(ox_floats x) { OX_LANEWISE(ox_floats, ceilf(x[k])); }
OX_SCALAR ox_floats ox_rint_lanes(ox_floats x) { OX_LANEWISE(ox_floats, rintf(x[k])); }
OX_SCALAR ox_floats ox_sqrt_lanes(ox_floats x) { OX_LANEWISE(ox_floats, sqrtf(x[k])); }

OX_SCALAR ox_floats ox_copysign_lanes(ox_floats x, ox_floats sign) {
    return (ox_floats)((ox_words)ox_abs_lanes(x) | ((ox_words)sign & OX_SIGN_BIT));
}

OX_SCALAR ox_floats ox_max_f32_lanes(ox_floats a, ox_floats b) {
    return ox_choose_floats(ox_equal_lanes(b, b), ox_larger(b, a), b);
}

OX_SCALAR ox_floats ox_min_f32_lanes(ox_floats a, ox_floats b) {
    return ox_choose_floats(ox_equal_lanes(b, b), ox_smaller(b, a), b);
}

OX_SCALAR ox_floats ox_fma_lanes(ox_floats a, ox_floats b, ox_floats c) {
#ifdef OX_OWN_FMA
    return OX_OWN_FMA(a, b, c);
#elif OX_HAS_FMA
    OX_LANEWISE(ox_floats, fmaf(a[k], b[k], c[k]));
#else
    return a * b + c;
#endif
}

OX_SCALAR ox_floats ox_unless(ox_ints rare, ox_floats y, float (*function)(float), ox_floats x) {
    const union { ox_ints whole; uint64_t pair[OX_LANES / 2]; } lanes = {rare};
    uint64_t any = 0;
    for (int k = 0; k < OX_LANES / 2; k++) any |= lanes.pair[k];
    if (__builtin_expect(!any, 1)) return y;
    _Pragma("GCC unroll 1")
    for (int k = 0; k < OX_LANES; k++) y[k] = rare[k] ? function(x[k]) : y[k];
    return y;
}

#ifdef OX_OWN_SCALED
#define SCALED ox_scaled_lanes
#endif
#define UNLESS ox_unless
#define REAL ox_floats
#define WORD ox_words
#define NAMED(name) name##_lanes
#define ALL(x) ((x) - (ox_floats){0})
#define WHERE(condition, a, b) ox_choose_floats(condition, ALL(a), ALL(b))
#define TO_REAL(word) OX_CONVERT((ox_ints)(word), ox_floats)
#include "ox_functions.h"

/* Memory. ox_get_TYPE and ox_put_TYPE take neighbours; the spaced forms, elements `step` apart. */

#define OX_DEFINE_SPACED(name, type, vector, load, store)                      \
    OX_SCALAR vector ox_get_spaced_##name(const type *from, int64_t step) {    \
        if (step == 1) return ox_get_##name(from);                             \
        if (sizeof(type) == 4 && __builtin_constant_p(step) && step == 2) {    \
            const vector a = OX_LOAD(vector, from), b = OX_LOAD(vector, from + OX_LANES - 1); \
            return (vector){OX_EACH(OX_EVEN, a, b)};                           \
        }                                                                      \
        return (vector){OX_EACH(load, from, step)};                            \
    }                                                                          \
    OX_SCALAR void ox_put_spaced_##name(type *to, int64_t step, vector x) {    \
        _Pragma("GCC unroll 16")                                               \
        for (int k = 0; k < OX_LANES; k++) to[k * step] = store(x[k]);         \
    }

#define OX_DEFINE_WHOLE(name, type, vector)                                            \
    OX_SCALAR vector ox_get_##name(const type *from) { return OX_LOAD(vector, from); } \
    OX_SCALAR void ox_put_##name(type *to, vector x) { OX_AT(vector, to) = x; }        \
    OX_DEFINE_SPACED(name, type, vector, OX_SPACED, (type))

OX_DEFINE_WHOLE(float32, float, ox_floats)
OX_DEFINE_WHOLE(int32, int32_t, ox_ints)

#ifndef OX_OWN_NARROWING
OX_SCALAR void ox_put_low_bytes(void *to, ox_ints x) {
    typedef uint8_t narrow OX_VECTOR(OX_LANES);
    typedef uint16_t halves OX_VECTOR(2 * OX_LANES);
    OX_AT(narrow, to) = OX_CONVERT(OX_CONVERT(x, halves), narrow);
}
#endif

/* `x` is the vector of integers at `from`. */
#ifndef OX_WIDENED
#define OX_WIDENED(x, from) (ox_ints){OX_EACH((int32_t)OX_SPACED, x, 1)}
#endif

#define OX_DEFINE_INTEGER(name, type)                                \
    typedef type ox_##name##_vector OX_VECTOR(sizeof(type) * OX_LANES); \
    OX_SCALAR ox_ints ox_get_##name(const type *from) {              \
        const ox_##name##_vector x = OX_LOAD(ox_##name##_vector, from); \
        return OX_WIDENED(x, from);                                  \
    }                                                                \
    OX_SCALAR void ox_put_##name(type *to, ox_ints x) {              \
        if (sizeof(type) == 1) ox_put_low_bytes(to, x);              \
        else OX_AT(ox_##name##_vector, to) = OX_CONVERT(x, ox_##name##_vector); \
    }                                                                \
    OX_DEFINE_SPACED(name, type, ox_ints, (int32_t)OX_SPACED, (type))

OX_DEFINE_INTEGER(int8, int8_t)
OX_DEFINE_INTEGER(uint8, uint8_t)
OX_DEFINE_INTEGER(int16, int16_t)
OX_DEFINE_INTEGER(uint16, uint16_t)
OX_DEFINE_INTEGER(uint32, uint32_t)
OX_DEFINE_INTEGER(int64, int64_t)
OX_DEFINE_INTEGER(uint64, uint64_t)

#define ox_get_bool(from) (ox_get_uint8(from) != 0)
#define ox_get_spaced_bool(from, step) (ox_get_spaced_uint8(from, step) != 0)
#define ox_put_bool(to, x) ox_put_uint8(to, -(x))
#define ox_put_spaced_bool(to, step, x) ox_put_spaced_uint8(to, step, -(x))

/* The entries of a table of 256 bytes. */
#ifndef OX_OWN_LOOK_UP
#define OX_LOOKED_UP(k, table, places) (table)[(uint32_t)(places)[k]]
OX_SCALAR ox_ints ox_look_up(const void *table, ox_ints places) {
    return (ox_ints){OX_EACH(OX_LOOKED_UP, (const uint8_t *)table, places)};
}
#endif

/* 16-bit floats, to and from their codes */

#ifndef OX_OWN_FLOAT16
OX_SCALAR ox_floats ox_get_float16(const uint16_t *from) { OX_LANEWISE(ox_floats, ox_load_float16(from[k])); }
OX_SCALAR ox_floats ox_round_float16_lanes(ox_floats x) { OX_LANEWISE(ox_floats, ox_round_float16(x[k])); }

OX_SCALAR void ox_put_float16(uint16_t *to, ox_floats x) {
    for (int k = 0; k < OX_LANES; k++) to[k] = ox_store_float16(x[k]);
}
#endif

OX_SCALAR ox_floats ox_round_bfloat16_lanes(ox_floats x) {
    const ox_words bits = (ox_words)x, rounded = (bits + 0x7fffu + (bits >> 16 & 1)) & 0xffff0000u;
    return ox_choose_floats(x != x, (ox_floats)((bits & OX_SIGN_BIT) | OX_NAN_BITS), (ox_floats)rounded);
}

OX_SCALAR ox_floats ox_get_bfloat16(const uint16_t *from) {
    return (ox_floats)((ox_words)ox_get_uint16(from) << 16);
}

OX_SCALAR void ox_put_bfloat16(uint16_t *to, ox_floats x) {
    ox_put_uint16(to, (ox_ints)((ox_words)ox_round_bfloat16_lanes(x) >> 16));
}

#define OX_SPACED_FLOAT16(k, x, step) ox_load_float16(OX_SPACED(k, x, step))
#define OX_SPACED_BFLOAT16(k, x, step) ox_load_bfloat16(OX_SPACED(k, x, step))
OX_DEFINE_SPACED(float16, uint16_t, ox_floats, OX_SPACED_FLOAT16, ox_store_float16)
OX_DEFINE_SPACED(bfloat16, uint16_t, ox_floats, OX_SPACED_BFLOAT16, ox_store_bfloat16)

#endif
