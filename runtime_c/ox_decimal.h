/* Exact conversion between numbers and decimal text, by halving and doubling a list of digits. */
#ifndef OX_DECIMAL_H
#define OX_DECIMAL_H

#include <math.h>
#include <string.h>

#include "onnxc.h"

#define OX_DIGITS 800       /* the midpoint of two doubles has at most 768 */
#define OX_SHOWN_DIGITS 8   /* of a float that is written */
#define OX_LONGEST_SHIFT 56 /* so that ten times the carry fits in 64 bits */

/* The number 0.d1 d2 d3... times 10 to the `point`. Neither the first nor the last digit is 0. */
typedef struct ox_decimal {
    int count, negative;
    int inexact; /* digits that are not zero were dropped */
    int64_t point;
    double special; /* an infinity or NaN, or else 0 */
    unsigned char digits[OX_DIGITS + 20];
} ox_decimal;

static inline void ox_decimal_clear(ox_decimal *d) {
    d->count = d->negative = d->inexact = 0;
    d->point = 0, d->special = 0;
}

static inline void ox_decimal_trim(ox_decimal *d) {
    while (d->count > OX_DIGITS || (d->count && !d->digits[d->count - 1])) {
        d->inexact |= d->digits[--d->count] != 0;
    }
}

/* Puts the digits of `value` before those that are there. */
static inline void ox_decimal_prepend(ox_decimal *d, uint64_t value) {
    int added = 0;
    for (uint64_t rest = value; rest; rest /= 10) added++;
    memmove(d->digits + added, d->digits, (size_t)d->count);
    d->count += added, d->point += added;
    for (; added; value /= 10) d->digits[--added] = (unsigned char)(value % 10);
    ox_decimal_trim(d);
}

static inline void ox_decimal_double(ox_decimal *d, int times) {
    uint64_t carry = 0;
    for (int k = d->count - 1; k >= 0; k--, carry /= 10) {
        carry += (uint64_t)d->digits[k] << times;
        d->digits[k] = (unsigned char)(carry % 10);
    }
    ox_decimal_prepend(d, carry);
}

static inline void ox_decimal_halve(ox_decimal *d, int times) {
    uint64_t rest = 0;
    int written = 0;
    for (int k = 0; (k < d->count || rest) && written < OX_DIGITS; k++) {
        rest = rest * 10 + (k < d->count ? d->digits[k] : 0);
        if (written || rest >> times) d->digits[written++] = (unsigned char)(rest >> times);
        else d->point--;
        rest &= ((uint64_t)1 << times) - 1;
    }
    d->count = written, d->inexact |= rest != 0;
    ox_decimal_trim(d);
}

/* Multiplies by 2 to the `power`. */
static inline void ox_decimal_scale(ox_decimal *d, int power) {
    while (power) {
        const int size = power < 0 ? -power : power;
        const int times = size < OX_LONGEST_SHIFT ? size : OX_LONGEST_SHIFT;
        if (power < 0) ox_decimal_halve(d, times), power += times;
        else ox_decimal_double(d, times), power -= times;
    }
}

/* The first `count` digits, at most 19, as an integer that is rounded half to even. */
static inline uint64_t ox_decimal_rounded(const ox_decimal *d, int64_t count) {
    uint64_t value = 0;
    for (int k = 0; k < count; k++) value = value * 10 + (k < d->count ? d->digits[k] : 0);
    if (count < 0 || count >= d->count) return value;
    if (d->digits[count] != 5) return value + (d->digits[count] > 5);
    return value + (count + 1 < d->count || d->inexact || value % 2);
}

/* Reading */

static inline int ox_is_digit(char c) { return c >= '0' && c <= '9'; }
static inline int ox_is_blank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

static inline int ox_spells(const char *at, const char *end, const char *word) {
    while (at < end && *word && (*at | 32) == *word) at++, word++;
    return at == end && !*word;
}

/* Whether all of the text, but for blanks around it, is a number. */
static inline int ox_read_decimal(ox_decimal *d, onnxc_string text) {
    const char *at = text.bytes, *end;
    int has_digits = 0, in_fraction = 0;
    ox_decimal_clear(d);
    if (!text.length) return 0;
    for (end = at + text.length; at < end && ox_is_blank(end[-1]);) end--;
    while (at < end && ox_is_blank(*at)) at++;
    if (at < end && (*at == '-' || *at == '+')) d->negative = *at++ == '-';
    if (ox_spells(at, end, "inf") || ox_spells(at, end, "infinity")) return d->special = INFINITY, 1;
    if (ox_spells(at, end, "nan")) return d->special = NAN, 1;
    for (; at < end && (ox_is_digit(*at) || (*at == '.' && !in_fraction)); at++) {
        if (*at == '.') {
            in_fraction = 1;
        } else if (has_digits = 1, *at == '0' && !d->count) {
            d->point -= in_fraction;
        } else {
            if (d->count < OX_DIGITS) d->digits[d->count++] = (unsigned char)(*at - '0');
            else d->inexact |= *at != '0';
            d->point += !in_fraction;
        }
    }
    if (at < end && (*at | 32) == 'e') {
        int64_t exponent = 0, sign = 1;
        if (++at < end && (*at == '-' || *at == '+')) sign = *at++ == '-' ? -1 : 1;
        if (at == end) return 0;
        for (; at < end && ox_is_digit(*at); at++) {
            if (exponent < INT64_MAX / 100) exponent = exponent * 10 + (*at - '0');
        }
        d->point += sign * exponent;
    }
    ox_decimal_trim(d);
    if (!d->count) d->point = 0;
    return has_digits && at == end;
}

/* Whether the size of the number, without its fraction, fits in 64 bits. */
static inline int ox_decimal_whole_part(const ox_decimal *d, uint64_t *size) {
    *size = 0;
    for (int k = 0; k < d->point; k++) {
        const unsigned digit = k < d->count ? d->digits[k] : 0;
        if (*size > (UINT64_MAX - digit) / 10) return 0;
        *size = *size * 10 + digit;
    }
    return d->special == 0;
}

/* The nearest double. `d` is used up. */
static inline double ox_decimal_to_float64(ox_decimal *d) {
    const double sign = d->negative ? -1 : 1;
    int exponent = 0, bits;
    if (!d->count || d->point < -330) return sign * d->special;
    if (d->point > 310) return sign * (double)INFINITY;
    while (d->point || d->digits[0] < 5) { /* bring it between 1/2 and 1 */
        const int power = d->point ? -3 * (int)d->point : 1;
        ox_decimal_scale(d, power);
        exponent -= power;
    }
    bits = exponent < -1021 ? exponent + 1074 : 53; /* fewer in a subnormal */
    ox_decimal_scale(d, bits);
    return sign * ldexp((double)ox_decimal_rounded(d, d->point), exponent - bits);
}

/* Writing. Each function returns the end of what it wrote: 20 bytes at most. */

static inline char *ox_write_uint64(char *to, uint64_t value) {
    char *end = to + 1;
    for (uint64_t rest = value / 10; rest; rest /= 10) end++;
    for (char *at = end; at > to; value /= 10) *--at = (char)('0' + value % 10);
    return end;
}

static inline char *ox_write_int64(char *to, int64_t value) {
    if (value < 0) *to++ = '-';
    return ox_write_uint64(to, value < 0 ? 0 - (uint64_t)value : (uint64_t)value);
}

/* As printf's %.8g, but with ONNX's NaN and INF. */
static inline char *ox_write_float64(char *to, double value) {
    ox_decimal d;
    char shown[20];
    int exponent, count, point, is_plain;
    if (value != value) return (char *)memcpy(to, "NaN", 3) + 3;
    if (signbit(value)) *to++ = '-';
    if (isinf(value)) return (char *)memcpy(to, "INF", 3) + 3;
    if (value == 0) return ox_write_uint64(to, 0);
    ox_decimal_clear(&d);
    ox_decimal_prepend(&d, (uint64_t)ldexp(frexp(fabs(value), &exponent), 53));
    ox_decimal_scale(&d, exponent - 53);
    count = (int)(ox_write_uint64(shown, ox_decimal_rounded(&d, OX_SHOWN_DIGITS)) - shown);
    exponent = (int)d.point - 1 + count - OX_SHOWN_DIGITS; /* rounding can add a digit */
    while (count > 1 && shown[count - 1] == '0') count--;
    is_plain = exponent >= -4 && exponent < OX_SHOWN_DIGITS;
    point = is_plain ? exponent + 1 : 1;
    for (int k = point > 0 ? 0 : point - 1; k < count || k < point; k++) {
        if (k == point) *to++ = '.';
        *to++ = k >= 0 && k < count ? shown[k] : '0';
    }
    if (is_plain) return to;
    *to++ = 'e', *to++ = exponent < 0 ? '-' : '+';
    if (exponent > -10 && exponent < 10) *to++ = '0';
    return ox_write_uint64(to, (uint64_t)(exponent < 0 ? -exponent : exponent));
}

#endif
