/* Scalar functions for generated loops. They have no branches and no tables, so that a C compiler
 * vectorises the loop around them. The polynomials are weighted minimax fits. */
#ifndef OX_MATH_H
#define OX_MATH_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __GNUC__
#define OX_SCALAR static inline __attribute__((always_inline, unused))
#else
#define OX_SCALAR static inline
#endif

#if defined(__FMA__) || defined(__AVX512F__) || defined(__ARM_FEATURE_FMA) || defined(FP_FAST_FMAF)
#define OX_HAS_FMA 1
#else
#define OX_HAS_FMA 0
#endif

#define OX_SIGN_BIT 0x80000000u
#define OX_INFINITY_BITS 0x7f800000u

OX_SCALAR uint32_t ox_bits(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

OX_SCALAR float ox_from_bits(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

OX_SCALAR float ox_fma(float a, float b, float c) {
#if OX_HAS_FMA
    return fmaf(a, b, c);
#else
    return a * b + c;
#endif
}

/* These keep a NaN from either side. The second test costs nothing when `b` is a constant. */
OX_SCALAR float ox_max_f32(float a, float b) {
    float larger = a < b ? b : a;
    return b != b ? b : larger;
}

/* Chooses with a mask: gcc turns a clamp made of two ternaries into twice the instructions. */
OX_SCALAR float ox_min_f32(float a, float b) {
    uint32_t take_b = 0u - (uint32_t)(b < a);
    float smaller = ox_from_bits((ox_bits(b) & take_b) | (ox_bits(a) & ~take_b));
    return b != b ? b : smaller;
}

OX_SCALAR double ox_max_f64(double a, double b) {
    double larger = a < b ? b : a;
    return b != b ? b : larger;
}

OX_SCALAR double ox_min_f64(double a, double b) {
    double smaller = b < a ? b : a;
    return b != b ? b : smaller;
}

/* Half to even. */
OX_SCALAR float ox_rint(float x) { return rintf(x); }

/* The exponentials split x into n ln 2 + r, with n an integer and |r| <= ln 2 / 2. Adding
 * OX_ROUNDER rounds to an integer, and leaves that integer in the sum's low bits. */
#define OX_ROUNDER 12582912.0f /* 1.5 * 2^23 */
#define OX_LOG2_E 1.44269504f
#define OX_LN2_HIGH 0.693359375f /* short, so that its product with n is exact */
#define OX_LN2_LOW (-2.12194440e-4f)

OX_SCALAR float ox_exp_remainder(float x, float n) {
    return ox_fma(n, -OX_LN2_LOW, ox_fma(n, -OX_LN2_HIGH, x));
}

/* Where it takes one step, its error grows to 4 ulp of the exponential as |x| nears 88. */
OX_SCALAR float ox_exp_remainder_quick(float x, float n) {
    return OX_HAS_FMA ? ox_fma(n, -0.693147181f, x) : ox_exp_remainder(x, n);
}

/* (e^r - 1) / r */
OX_SCALAR float ox_expm1_ratio(float r) {
    float p = ox_fma(0.0013882522f, r, 0.008366561f);
    p = ox_fma(p, r, 0.0416672f);
    p = ox_fma(p, r, 0.16666543f);
    p = ox_fma(p, r, 0.49999997f);
    return ox_fma(p, r, 1.0f);
}

/* e^r, one degree lower */
OX_SCALAR float ox_exp_near_zero(float r) {
    float p = ox_fma(0.0082902685f, r, 0.041898254f);
    p = ox_fma(p, r, 0.16667639f);
    p = ox_fma(p, r, 0.49999148f);
    p = ox_fma(p, r, 0.9999997f);
    return ox_fma(p, r, 1.0f);
}

OX_SCALAR float ox_exp(float x) {
    float clamped = ox_min_f32(ox_max_f32(x, -104.0f), 89.0f);
    float sum = ox_fma(clamped, OX_LOG2_E, OX_ROUNDER + 254.0f);
    float r = ox_exp_remainder(clamped, sum - (OX_ROUNDER + 254.0f));
    /* 2^n is applied in two halves, which reach the subnormals and infinity. */
    uint32_t half = ox_bits(sum) >> 1, rest = ox_bits(sum) - half;
    return ox_fma(ox_expm1_ratio(r), r, 1.0f) * ox_from_bits(half << 23) * ox_from_bits(rest << 23);
}

/* e^x for x <= 0. A result below the smallest normal float is 0. */
OX_SCALAR float ox_exp_negative(float x) {
    float sum = ox_fma(x, OX_LOG2_E, OX_ROUNDER + 127.0f);
    float r = ox_exp_remainder_quick(x, sum - (OX_ROUNDER + 127.0f));
    float y = ox_exp_near_zero(r) * ox_from_bits(ox_bits(sum) << 23);
    return x < -87.3365f ? 0.0f : y;
}

/* Exactly 0 below -88.4, where 2^n is infinite. */
OX_SCALAR float ox_sigmoid(float x) {
    float z = -ox_min_f32(ox_max_f32(x, -88.5f), 20.0f);
    float sum = ox_fma(z, OX_LOG2_E, OX_ROUNDER + 127.0f);
    float r = ox_exp_remainder_quick(z, sum - (OX_ROUNDER + 127.0f));
    return 1.0f / ox_fma(ox_exp_near_zero(r), ox_from_bits(ox_bits(sum) << 23), 1.0f);
}

/* m / (m + 2), with m = e^2|x| - 1 formed without cancellation. */
OX_SCALAR float ox_tanh(float x) {
    float z = ox_min_f32(2.0f * fabsf(x), 20.0f);
    float sum = ox_fma(z, OX_LOG2_E, OX_ROUNDER + 127.0f);
    float r = ox_exp_remainder_quick(z, sum - (OX_ROUNDER + 127.0f));
    float scale = ox_from_bits(ox_bits(sum) << 23);
    float m = ox_fma(scale * r, ox_expm1_ratio(r), scale - 1.0f);
    return copysignf(m / (m + 2.0f), x);
}

OX_SCALAR float ox_log(float x) {
    const uint32_t root_half = 0x3f3504f3u;
    float normal = x < 0x1p-126f ? x * 0x1p23f : x;
    float bias = x < 0x1p-126f ? 150.0f : 127.0f;
    /* x = 2^n (1 + f), with 1 + f between the square roots of 1/2 and 2 */
    uint32_t moved = ox_bits(normal) + (0x3f800000u - root_half);
    float n = (float)(int32_t)(moved >> 23) - bias;
    float f = ox_from_bits((moved & 0x007fffffu) + root_half) - 1.0f;
    float p = ox_fma(0.08734915f, f, -0.14307645f);
    p = ox_fma(p, f, 0.14918002f);
    p = ox_fma(p, f, -0.16570495f);
    p = ox_fma(p, f, 0.19962068f);
    p = ox_fma(p, f, -0.25001755f);
    p = ox_fma(p, f, 0.3333395f);
    p = ox_fma(p, f, -0.4999999f);
    float y = ox_fma(n, 0.693147181f, ox_fma(p, f * f, f));
    y = x < INFINITY ? y : x;
    y = x == 0.0f ? -INFINITY : y;
    return x < 0.0f ? NAN : y;
}

/* A Gaussian tail falls too steeply for a short polynomial, but its eighth root does not. */
OX_SCALAR float ox_erf(float x) {
    float a = fabsf(x), square = x * x, t = a - 1.0f;
    float p = ox_fma(-0.0005631378f, square, 0.0049175415f);
    p = ox_fma(p, square, -0.026711304f);
    p = ox_fma(p, square, 0.1128018f);
    p = ox_fma(p, square, -0.37612325f);
    p = ox_fma(p, square, 0.12837912f);
    float below_one = ox_fma(p, a, a);

    float root = ox_fma(0.00014984637f, t, -0.001570623f); /* of erfc(a) */
    root = ox_fma(root, t, 0.0028249286f);
    root = ox_fma(root, t, 0.01862958f);
    root = ox_fma(root, t, -0.04044142f);
    root = ox_fma(root, t, -0.26178008f);
    root = ox_fma(root, t, 0.7935802f);
    root *= root;
    root *= root;
    float y = a < 1.0f ? below_one : ox_fma(-root, root, 1.0f);
    return copysignf(a > 4.0f ? 1.0f : y, x);
}

/* x Phi(x) = max(x, 0) - |x| Phi(-|x|), with the tail as in ox_erf. Exactly 0 below -5.5. */
OX_SCALAR float ox_gelu(float x) {
    float a = fabsf(x);
    float root = ox_fma(-3.0384518e-07f, a, 7.5811713e-06f);
    root = ox_fma(root, a, -6.0755152e-05f);
    root = ox_fma(root, a, 3.547264e-05f);
    root = ox_fma(root, a, 0.0015029955f);
    root = ox_fma(root, a, -0.00067133515f);
    root = ox_fma(root, a, -0.031927984f);
    root = ox_fma(root, a, -0.09145756f);
    root = ox_fma(root, a, 0.91700405f);
    root *= root;
    root *= root;
    float positive = ox_max_f32(x, 0.0f);
    float y = ox_fma(-(a * root), root, positive);
    return a < 5.5f ? y : positive;
}

#endif
