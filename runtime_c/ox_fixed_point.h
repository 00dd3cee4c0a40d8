/* Requantisation on integers alone, with the very codes that float32 gives: see
 * `schedule/fixed_point.py`. */
#ifndef OX_FIXED_POINT_H
#define OX_FIXED_POINT_H

#include "ox_run.h"
#include "ox_scalar.h"

/* The estimate has 32 bits after the point. It includes the zero point, a half, and `margin`. */

#if defined(__thumb__) && !defined(__thumb2__) /* no long multiplication, and the library's is slow */
OX_SCALAR int64_t ox_estimate(int64_t sum, int32_t term, int32_t factor) {
    const int32_t a = term >> 16, b = term & 0xffff, c = factor >> 16, d = factor & 0xffff;
    const uint32_t low = (uint32_t)b * (uint32_t)d;
    const int32_t first = a * d + (int32_t)(low >> 16), second = b * c + (first & 0xffff);
    const uint32_t high = (uint32_t)(a * c + (first >> 16) + (second >> 16));
    return sum + (int64_t)((uint64_t)high << 32 | (uint32_t)term * (uint32_t)factor);
}
#else
OX_SCALAR int64_t ox_estimate(int64_t sum, int32_t term, int32_t factor) { return sum + (int64_t)term * factor; }
#endif

#define ox_is_near_tie(estimate, margin) __builtin_expect((uint32_t)(estimate) < 2u * (margin), 0)

OX_SCALAR int32_t ox_estimated_code(int64_t estimate, int32_t low, int32_t high) {
    const int32_t code = (int32_t)(estimate >> 32), above = code > low ? code : low;
#ifdef __ARM_FEATURE_SAT
    if (low == -128 && high == 127) return (int32_t)__builtin_arm_ssat(code, 8);
#endif
    return above < high ? above : high;
}

/* The exact path: float32 operations on the numbers' bits. */

OX_SCALAR uint32_t ox_exact_size(uint32_t a) { return a & ~OX_SIGN_BIT; }
OX_SCALAR uint32_t ox_exact_negative(uint32_t a) { return a ^ OX_SIGN_BIT; }
OX_SCALAR int ox_exact_is_nan(uint32_t a) { return ox_exact_size(a) > OX_INFINITY_BITS; }

#ifdef __ARM_FP
OX_SCALAR uint32_t ox_exact_of(int32_t n) { return ox_bits((float)n); }
OX_SCALAR uint32_t ox_exact_add(uint32_t a, uint32_t b) { return ox_bits(ox_from_bits(a) + ox_from_bits(b)); }
OX_SCALAR uint32_t ox_exact_mul(uint32_t a, uint32_t b) { return ox_bits(ox_from_bits(a) * ox_from_bits(b)); }
OX_SCALAR uint32_t ox_exact_div(uint32_t a, uint32_t b) { return ox_bits(ox_from_bits(a) / ox_from_bits(b)); }
#endif

/* The float nearest to digits * 2^exponent. Digits that were lost before must leave the lowest set. */
OX_KERNEL uint32_t ox_exact_round(uint32_t sign, uint64_t digits, int exponent) {
    uint32_t kept, rest;
    int zeros;
    if (!digits) return sign;
    zeros = __builtin_clzll(digits);
    digits <<= zeros;
    kept = (uint32_t)(digits >> 32) | ((uint32_t)digits != 0);
    exponent += 63 - zeros + 126; /* one short of the biased one: the leading digit adds to it */
    if (exponent >= 254) return sign | OX_INFINITY_BITS;
    for (; exponent < 0; exponent++) kept = kept >> 1 | (kept & 1);
    rest = kept & 0xff, kept >>= 8;
    return sign | (((uint32_t)exponent << 23) + kept + (rest + (kept & 1) > 0x80));
}

OX_SCALAR uint32_t ox_exact_of_unsigned(uint64_t n) { return ox_exact_round(0, n, 0); }

OX_SCALAR uint32_t ox_exact_of_wide(int64_t n) {
    return ox_exact_round(n < 0 ? OX_SIGN_BIT : 0, n < 0 ? 0 - (uint64_t)n : (uint64_t)n, 0);
}

#ifndef __ARM_FP
#define OX_EXACT_NAN (OX_INFINITY_BITS | 0x400000)

/* A finite number's size is digits * 2^exponent. */
OX_SCALAR uint32_t ox_exact_digits(uint32_t a) { return (a & 0x7fffff) | (a & OX_INFINITY_BITS ? 0x800000 : 0); }
OX_SCALAR int ox_exact_exponent(uint32_t a) { return (a & OX_INFINITY_BITS ? (int)(a >> 23 & 0xff) : 1) - 150; }

OX_KERNEL uint32_t ox_exact_of(int32_t n) { return ox_exact_of_wide(n); }

OX_KERNEL uint32_t ox_exact_add(uint32_t x, uint32_t y) {
    const uint32_t a = ox_exact_size(x) < ox_exact_size(y) ? y : x, b = a ^ x ^ y;
    const int gap = ox_exact_exponent(a) - ox_exact_exponent(b);
    uint64_t large, small;
    if (ox_exact_size(a) >= OX_INFINITY_BITS) return a == ox_exact_negative(b) ? OX_EXACT_NAN : a;
    if (gap > 32) return a;
    if (a == ox_exact_negative(b)) return 0;
    large = (uint64_t)ox_exact_digits(a) << gap, small = ox_exact_digits(b);
    return ox_exact_round(a & OX_SIGN_BIT, (a ^ b) & OX_SIGN_BIT ? large - small : large + small, ox_exact_exponent(b));
}

OX_KERNEL uint32_t ox_exact_mul(uint32_t a, uint32_t b) {
    const uint32_t sign = (a ^ b) & OX_SIGN_BIT, x = ox_exact_size(a), y = ox_exact_size(b);
    if (x > OX_INFINITY_BITS || y > OX_INFINITY_BITS) return OX_EXACT_NAN;
    if (x == OX_INFINITY_BITS || y == OX_INFINITY_BITS) return x && y ? sign | OX_INFINITY_BITS : OX_EXACT_NAN;
    return ox_exact_round(sign, (uint64_t)ox_exact_digits(a) * ox_exact_digits(b), ox_exact_exponent(a) + ox_exact_exponent(b));
}

OX_KERNEL uint32_t ox_exact_div(uint32_t a, uint32_t b) {
    const uint32_t sign = (a ^ b) & OX_SIGN_BIT, x = ox_exact_size(a), y = ox_exact_size(b);
    const uint32_t divisor = ox_exact_digits(b);
    uint32_t rest = ox_exact_digits(a);
    uint64_t quotient;
    int exponent = ox_exact_exponent(a) - ox_exact_exponent(b);
    if (x > OX_INFINITY_BITS || y > OX_INFINITY_BITS) return OX_EXACT_NAN;
    if (x == OX_INFINITY_BITS || !y) return x == y ? OX_EXACT_NAN : sign | OX_INFINITY_BITS;
    if (y == OX_INFINITY_BITS || !x) return sign;
    /* Long division, a byte at a time. */
    for (quotient = rest / divisor, rest %= divisor; quotient < 1u << 26; exponent -= 8) {
        quotient = quotient << 8 | (rest << 8) / divisor, rest = (rest << 8) % divisor;
    }
    return ox_exact_round(sign, quotient | (rest != 0), exponent);
}
#endif

OX_SCALAR uint32_t ox_exact_sub(uint32_t a, uint32_t b) { return ox_exact_add(a, ox_exact_negative(b)); }

/* An integer in the order of the floats. */
OX_SCALAR int32_t ox_exact_rank(uint32_t a) { return a & OX_SIGN_BIT ? -(int32_t)ox_exact_size(a) : (int32_t)a; }

OX_SCALAR int ox_exact_less(uint32_t a, uint32_t b) {
    return !ox_exact_is_nan(a) && !ox_exact_is_nan(b) && ox_exact_rank(a) < ox_exact_rank(b);
}

OX_SCALAR int ox_exact_less_equal(uint32_t a, uint32_t b) {
    return !ox_exact_is_nan(a) && !ox_exact_is_nan(b) && ox_exact_rank(a) <= ox_exact_rank(b);
}

OX_SCALAR uint32_t ox_exact_max(uint32_t a, uint32_t b) { return ox_exact_is_nan(b) || ox_exact_less(a, b) ? b : a; }
OX_SCALAR uint32_t ox_exact_min(uint32_t a, uint32_t b) { return ox_exact_is_nan(b) || ox_exact_less(b, a) ? b : a; }

/* As ox_quantize. */
OX_KERNEL int32_t ox_exact_code(uint32_t a, int32_t zero, int32_t low, int32_t high) {
    const uint32_t rounder = 0x4b400000; /* OX_ROUNDER */
    int32_t code;
    if (ox_exact_is_nan(a)) return low;
    if (ox_exact_size(a) >= 0x4a000000 /* 2^21 */) return a & OX_SIGN_BIT ? low : high;
    code = (int32_t)(ox_exact_add(a, rounder) - rounder) + zero;
    return code < low ? low : code > high ? high : code;
}

#endif
