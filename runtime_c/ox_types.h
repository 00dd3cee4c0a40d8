/* The element types that are narrower than the type C computes them in. For each NAME:
 *
 *   ox_load_NAME   storage to compute type, exactly
 *   ox_store_NAME  compute type to storage, as NumPy's astype does: to nearest even, not saturating
 *   ox_round_NAME  a store and then a load
 */
#ifndef OX_TYPES_H
#define OX_TYPES_H

#include "ox_math.h"

#define OX_NAN_BITS 0x7fc00000u

/* Rounds to odd, after which rounding to a narrow type gives what one direct rounding would. */
OX_SCALAR float ox_narrow_odd(double x) {
    float nearest = (float)x;
    uint32_t too_large = fabs((double)nearest) > fabs(x);
    uint32_t too_small = fabs((double)nearest) < fabs(x);
    return ox_from_bits((ox_bits(nearest) - too_large) | too_large | too_small);
}

/* Which codes of a small float are not numbers. */
typedef enum ox_specials {
    OX_IEEE,             /* the top exponent holds the infinities and NaNs */
    OX_NAN_ALL_ONES,     /* no infinity; what overflows becomes NaN */
    OX_NAN_MINUS_ZERO,   /* the same, with no -0 and an exponent bias that is one larger */
    OX_ONLY_NUMBERS      /* what overflows saturates, and NaN becomes a zero */
} ox_specials;

OX_SCALAR uint32_t ox_minifloat_bias(int exponent_bits, ox_specials specials) {
    return (1u << (exponent_bits - 1)) - (specials != OX_NAN_MINUS_ZERO);
}

OX_SCALAR float ox_minifloat_load(uint32_t code, int exponent_bits, int fraction_bits,
                                  ox_specials specials) {
    const int width = exponent_bits + fraction_bits;
    const uint32_t sign = 1u << width, one_exponent = 1u << fraction_bits;
    const uint32_t bias = ox_minifloat_bias(exponent_bits, specials);
    const float smallest = ox_from_bits((128u - bias - (uint32_t)fraction_bits) << 23);
    int32_t magnitude = (int32_t)(code & (sign - 1));
    uint32_t aligned = (uint32_t)magnitude << (23 - fraction_bits);
    uint32_t subnormal = ox_bits((float)magnitude * smallest);
    uint32_t bits = magnitude < (int32_t)one_exponent ? subnormal : aligned + ((127u - bias) << 23);
    if (specials == OX_IEEE)
        bits |= magnitude >= (int32_t)(sign - one_exponent) ? OX_INFINITY_BITS : 0u;
    if (specials == OX_NAN_ALL_ONES)
        bits = magnitude == (int32_t)(sign - 1) ? OX_NAN_BITS : bits;
    if (specials == OX_NAN_MINUS_ZERO)
        bits = code == sign ? OX_NAN_BITS : bits;
    return ox_from_bits(bits | (code & sign) << (31 - width));
}

OX_SCALAR uint32_t ox_minifloat_store(float x, int exponent_bits, int fraction_bits,
                                      ox_specials specials) {
    const int width = exponent_bits + fraction_bits, dropped = 23 - fraction_bits;
    const uint32_t sign_bit = 1u << width, one_exponent = 1u << fraction_bits;
    const uint32_t bias = ox_minifloat_bias(exponent_bits, specials);
    const uint32_t overflow = specials == OX_IEEE             ? sign_bit - one_exponent
                              : specials == OX_NAN_MINUS_ZERO ? sign_bit
                                                              : sign_bit - 1;
    /* The last place of this float is the smallest subnormal, so adding it does the rounding. */
    const float rounder = ox_from_bits((128u - bias + (uint32_t)dropped) << 23);
    uint32_t magnitude = ox_bits(x) & ~OX_SIGN_BIT;
    uint32_t sign = (ox_bits(x) >> (31 - width)) & sign_bit;
    uint32_t half = (1u << (dropped - 1)) - 1 + ((magnitude >> dropped) & 1);
    uint32_t normal = (magnitude - ((127u - bias) << 23) + half) >> dropped;
    uint32_t subnormal = ox_bits(fabsf(x) + rounder) - ox_bits(rounder);
    uint32_t code = fabsf(x) < ox_from_bits((128u - bias) << 23) ? subnormal : normal;
    code = code < overflow ? code : overflow;
    if (specials == OX_IEEE) {
        /* Only float16 keeps a NaN's payload. */
        uint32_t payload = width == 15 ? (magnitude >> dropped) % one_exponent : one_exponent / 2;
        code |= x != x ? (payload > 1 ? payload : 1) : 0u;
    }
    if (specials == OX_NAN_MINUS_ZERO)
        return code == 0 ? 0u : code | sign;
    if (specials == OX_ONLY_NUMBERS)
        return x != x ? sign ^ sign_bit : code | sign;
    return code | sign;
}

#define OX_DEFINE_ROUND(name, compute) \
    OX_SCALAR compute ox_round_##name(compute x) { return ox_load_##name(ox_store_##name(x)); }

#define OX_DEFINE_MINIFLOAT(name, exponent_bits, fraction_bits, specials)              \
    OX_SCALAR float ox_load_##name(uint8_t code) {                                     \
        return ox_minifloat_load(code, exponent_bits, fraction_bits, specials);        \
    }                                                                                  \
    OX_SCALAR uint8_t ox_store_##name(float x) {                                       \
        return (uint8_t)ox_minifloat_store(x, exponent_bits, fraction_bits, specials); \
    }                                                                                  \
    OX_DEFINE_ROUND(name, float)

OX_DEFINE_MINIFLOAT(float8_e4m3fn, 4, 3, OX_NAN_ALL_ONES)
OX_DEFINE_MINIFLOAT(float8_e4m3fnuz, 4, 3, OX_NAN_MINUS_ZERO)
OX_DEFINE_MINIFLOAT(float8_e5m2, 5, 2, OX_IEEE)
OX_DEFINE_MINIFLOAT(float8_e5m2fnuz, 5, 2, OX_NAN_MINUS_ZERO)
OX_DEFINE_MINIFLOAT(float6_e2m3fn, 2, 3, OX_ONLY_NUMBERS)
OX_DEFINE_MINIFLOAT(float6_e3m2fn, 3, 2, OX_ONLY_NUMBERS)
OX_DEFINE_MINIFLOAT(float4_e2m1fn, 2, 1, OX_ONLY_NUMBERS)

OX_SCALAR float ox_load_float16(uint16_t code) { return ox_minifloat_load(code, 5, 10, OX_IEEE); }

OX_SCALAR uint16_t ox_store_float16(float x) {
    return (uint16_t)ox_minifloat_store(x, 5, 10, OX_IEEE);
}

/* Follows every float16 operation, so it takes a short cut: it adds and subtracts a float whose
 * last place is that of the result. */
OX_SCALAR float ox_round_float16(float x) {
    uint32_t exponent = ox_bits(x) & OX_INFINITY_BITS;
    exponent = exponent > ox_bits(0x1p-14f) ? exponent : ox_bits(0x1p-14f);
    exponent = exponent < ox_bits(0x1p16f) ? exponent : ox_bits(0x1p16f);
    float rounder = ox_from_bits(exponent + (13u << 23));
    float sum = fabsf(x) + rounder;
    float rounded = sum - rounder;
    return copysignf(rounded > 65504.0f ? INFINITY : rounded, x);
}

OX_SCALAR float ox_load_bfloat16(uint16_t code) { return ox_from_bits((uint32_t)code << 16); }

OX_SCALAR float ox_round_bfloat16(float x) {
    uint32_t bits = ox_bits(x);
    uint32_t rounded = (bits + 0x7fffu + ((bits >> 16) & 1)) & 0xffff0000u;
    return ox_from_bits(x != x ? (bits & OX_SIGN_BIT) | OX_NAN_BITS : rounded);
}

OX_SCALAR uint16_t ox_store_bfloat16(float x) {
    return (uint16_t)(ox_bits(ox_round_bfloat16(x)) >> 16);
}

/* An exponent alone: code k is 2^(k - 127), and 255 is NaN. */
OX_SCALAR float ox_load_float8_e8m0fnu(uint8_t code) {
    uint32_t bits = (uint32_t)code << 23;
    return ox_from_bits(code == 0 || code == 255 ? bits | 0x00400000u : bits);
}

/* Ties go up. The lowest code is a subnormal float, whose bits round differently. */
OX_SCALAR uint8_t ox_store_float8_e8m0fnu(float x) {
    uint32_t code = x < 0x1.8p-127f ? 0u : (ox_bits(x) + 0x00400000u) >> 23;
    return (uint8_t)(x > 0.0f ? code : 255u);
}

OX_DEFINE_ROUND(float8_e8m0fnu, float)

/* These live in the low bits of a byte, and wrap. `sign` is the sign bit, or 0. */
#define OX_DEFINE_SUBBYTE(name, compute, mask, sign)                               \
    OX_SCALAR compute ox_load_##name(uint8_t code) {                               \
        return (compute)(((code & mask) ^ sign) - sign);                           \
    }                                                                              \
    OX_SCALAR uint8_t ox_store_##name(compute x) { return (uint8_t)(x & mask); }   \
    OX_DEFINE_ROUND(name, compute)

OX_DEFINE_SUBBYTE(int4, int8_t, 15, 8)
OX_DEFINE_SUBBYTE(uint4, uint8_t, 15, 0)
OX_DEFINE_SUBBYTE(int2, int8_t, 3, 2)
OX_DEFINE_SUBBYTE(uint2, uint8_t, 3, 0)

#endif
