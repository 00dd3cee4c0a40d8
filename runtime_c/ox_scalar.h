/* Integer operations and conversions that are defined for every operand, and never trap. */
#ifndef OX_SCALAR_H
#define OX_SCALAR_H

#include <string.h>

#include "onnxc.h"
#include "ox_doubles.h"
#include "ox_math.h"
#include "ox_types.h"

/* Around an index that has two values. gcc 12 vectorises table[a < b] with the comparison's mask
 * as the index, and so reads outside the table. It cannot see through this, and hoists the call. */
#if defined(__GNUC__) && !defined(__clang__)
static __attribute__((const, noipa, unused)) int ox_unseen_zero(void) { return 0; }
#define ox_opaque(index) ((int64_t)(index) ^ ox_unseen_zero())
#else
#define ox_opaque(index) ((int64_t)(index))
#endif

/* Dividing by zero gives 0, and so does the remainder. The lowest integer over -1 wraps around. */
OX_SCALAR int64_t ox_divide_signed(int64_t a, int64_t b) {
    return b == 0 ? 0 : b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
}

OX_SCALAR int64_t ox_remainder_signed(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }

/* For operands that fit 32 bits. Vectors cannot divide integers, but the quotient of doubles has the
 * right integer part. By a constant, the C compiler multiplies. */
OX_SCALAR int32_t ox_divide_narrow(int32_t a, int32_t b) {
    const int is_plain = (uint32_t)b + 1 > 1;
    const int32_t other = (int32_t)((uint32_t)a * (uint32_t)b), divisor = is_plain ? b : 1;
#ifdef OX_DOUBLE_VECTORS
    const int32_t quotient = __builtin_constant_p(b) ? a / divisor : (int32_t)((double)a / divisor);
#else
    const int32_t quotient = a / divisor;
#endif
    return is_plain ? quotient : other;
}

OX_SCALAR int32_t ox_remainder_narrow(int32_t a, int32_t b) {
    const int32_t rest = (int32_t)((uint32_t)a - (uint32_t)b * (uint32_t)ox_divide_narrow(a, b));
    return b ? rest : 0;
}

#define OX_DEFINE_FLOORED(kind, type)                                        \
    OX_SCALAR type ox_floor_divide_##kind(type a, type b) {                  \
        const type rest = ox_remainder_##kind(a, b);                         \
        return ox_divide_##kind(a, b) - (rest != 0 && (rest < 0) != (b < 0)); \
    }                                                                        \
    OX_SCALAR type ox_modulo_##kind(type a, type b) {                        \
        const type rest = ox_remainder_##kind(a, b);                         \
        return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;         \
    }
OX_DEFINE_FLOORED(signed, int64_t)
OX_DEFINE_FLOORED(narrow, int32_t)

OX_SCALAR uint64_t ox_divide_unsigned(uint64_t a, uint64_t b) { return b ? a / b : 0; }
OX_SCALAR uint64_t ox_remainder_unsigned(uint64_t a, uint64_t b) { return b ? a % b : 0; }
#define ox_floor_divide_unsigned ox_divide_unsigned
#define ox_modulo_unsigned ox_remainder_unsigned

OX_SCALAR uint64_t ox_power_unsigned(uint64_t base, uint64_t exponent) {
    uint64_t result = 1;
    for (; exponent; exponent >>= 1, base *= base) result *= exponent & 1 ? base : 1;
    return result;
}

OX_SCALAR int64_t ox_power_signed(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    return (int64_t)ox_power_unsigned((uint64_t)base, (uint64_t)exponent);
}

/* A count that is negative or not below the width shifts every bit out. */
OX_SCALAR uint64_t ox_shift_left(uint64_t a, uint64_t count, unsigned bits) {
    return count < bits ? a << count : 0;
}

OX_SCALAR uint64_t ox_shift_right_unsigned(uint64_t a, uint64_t count, unsigned bits) {
    return count < bits ? a >> count : 0;
}

OX_SCALAR int64_t ox_shift_right_signed(int64_t a, uint64_t count, unsigned bits) {
    const uint64_t places = count < bits ? count : 63;
    return a < 0 ? ~(~a >> places) : a >> places;
}

/* The fraction is dropped, a value out of range saturates, and NaN gives 0. Where the conversion
 * has no vector form, the usual number costs only the test that it `fits`. */
#define OX_CONVERSION(name, real, integer, lowest, highest, fits)              \
    OX_SCALAR integer name(real x) {                                           \
        return (fits) ? (integer)x : x > 0 ? (highest) : x < 0 ? (lowest) : 0; \
    }
OX_CONVERSION(ox_float32_to_int32, float, int32_t, INT32_MIN, INT32_MAX, fabsf(x) < 0x1p31f)
OX_CONVERSION(ox_float32_to_int64, float, int64_t, INT64_MIN, INT64_MAX, fabsf(x) < 0x1p63f)
OX_CONVERSION(ox_float32_to_uint32, float, uint32_t, 0, UINT32_MAX, x > 0 && x < 0x1p32f)
OX_CONVERSION(ox_float32_to_uint64, float, uint64_t, 0, UINT64_MAX, x > 0 && x < 0x1p64f)
OX_CONVERSION(ox_float64_to_int64, double, int64_t, INT64_MIN, INT64_MAX, fabs(x) < 0x1p63)
OX_CONVERSION(ox_float64_to_uint32, double, uint32_t, 0, UINT32_MAX, x > 0 && x < 0x1p32)
OX_CONVERSION(ox_float64_to_uint64, double, uint64_t, 0, UINT64_MAX, x > 0 && x < 0x1p64)

/* Both ends are doubles, so it can clamp before it converts. */
OX_SCALAR int32_t ox_float64_to_int32(double x) {
    const double number = x == x ? x : 0, above = number > INT32_MIN ? number : INT32_MIN;
    return (int32_t)(above < INT32_MAX ? above : INT32_MAX);
}

/* Rounds half to even and adds `zero`, saturating at `low` and `high`; NaN gives `low`. Adding
 * 1.5 * 2^23 leaves the rounded integer in the low bits. The clamp is on those bits, because gcc
 * makes many masks of one on floats; OX_NAN_WRAP carries every NaN to the low end. */
#define OX_NAN_WRAP 0x007fffffu
OX_SCALAR int32_t ox_quantize(float x, int32_t zero, int32_t low, int32_t high) {
    const int32_t origin = (int32_t)(ox_bits(OX_ROUNDER) + OX_NAN_WRAP) - zero;
    const int32_t code = (int32_t)(ox_bits(x + OX_ROUNDER) + OX_NAN_WRAP);
    const int32_t above = code > origin + low ? code : origin + low;
    return (above < origin + high ? above : origin + high) - origin;
}

OX_SCALAR onnxc_string ox_text(const char *bytes, int64_t length) {
    onnxc_string text;
    text.bytes = bytes, text.length = length;
    return text;
}

/* The first eight of `count` bytes, filled up with zeros. The loads may overlap; count > 0. */
OX_SCALAR uint64_t ox_first_word(const char *bytes, int64_t count) {
    const unsigned char *const each = (const unsigned char *)bytes;
    const int64_t rest = count < 8 ? count - 4 : 4;
    uint32_t low, high;
    if (count < 4) {
        const int middle = (int)count / 2, last = (int)count - 1;
        return each[0] | (uint64_t)each[middle] << 8 * middle | (uint64_t)each[last] << 8 * last;
    }
    memcpy(&low, bytes, sizeof low);
    memcpy(&high, bytes + rest, sizeof high);
    return low | (uint64_t)high << 8 * rest;
}

static inline uint64_t ox_hash(onnxc_string text) {
    uint64_t state = (uint64_t)text.length;
    for (int64_t at = 0; at < text.length; at += 8) {
        state *= 0x9E3779B97F4A7C15u;
        state ^= state >> 32 ^ ox_first_word(text.bytes + at, text.length - at);
    }
    return state;
}

static inline int ox_same_strings(onnxc_string a, onnxc_string b) {
    if (a.length != b.length || !a.length) return a.length == b.length;
    if (a.length > 8) return !memcmp(a.bytes, b.bytes, (size_t)a.length);
    return ox_first_word(a.bytes, a.length) == ox_first_word(b.bytes, a.length);
}

/* By bytes, which for UTF-8 is by code points. */
OX_SCALAR int ox_compare_strings(onnxc_string a, onnxc_string b) {
    const int64_t common = a.length < b.length ? a.length : b.length;
    const int order = common ? memcmp(a.bytes, b.bytes, (size_t)common) : 0;
    return order ? order : (a.length > b.length) - (a.length < b.length);
}

#endif
