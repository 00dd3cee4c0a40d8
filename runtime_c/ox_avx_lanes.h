/* The parts of ox_lanes.h that AVX has instructions for, and C compilers do not find. */
#ifndef OX_AVX_LANES_H
#define OX_AVX_LANES_H

#include "ox_vector.h"

/* Without the flags, as when the tests stand in for another processor, the plain forms serve. */
#ifdef __AVX2__
#define OX_BINARY(name, type, instruction)                              \
    OX_SCALAR type name(type a, type b) {                               \
        __asm__(instruction " %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));  \
        return a;                                                       \
    }

#define OX_OWN_EXTREMES
OX_BINARY(ox_min_ints, ox_ints, "vpminsd")
OX_BINARY(ox_max_ints, ox_ints, "vpmaxsd")
OX_BINARY(ox_smaller, ox_floats, "vminps")

/* The conversion rounds, and gives the lowest integer for a NaN or for anything below that. */
#define OX_OWN_QUANTIZE
OX_SCALAR ox_ints ox_quantize_lanes(ox_floats x, ox_ints zero, ox_ints low, ox_ints high) {
    ox_ints rounded;
    __asm__("vcvtps2dq %1, %0" : "=v"(rounded) : "v"(ox_smaller(OX_CONVERT(high - zero, ox_floats), x)));
    return ox_max_ints(rounded, low - zero) + zero;
}

/* With its builtin, gcc picks which operand to overwrite. Those of clang change between releases. */
#if defined(__clang__)
#define OX_OWN_FMA(a, b, c) ox_add_product(c, a, b)
#elif OX_LANES == 8
#define OX_OWN_FMA __builtin_ia32_vfmaddps256
#else
#define OX_OWN_FMA(a, b, c) __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4) /* all lanes, usual rounding */
#endif

#if OX_LANES == 16
#define OX_OWN_SCALED
OX_BINARY(ox_scaled_lanes, ox_floats, "vscalefps")

/* Four registers hold the table. Each lane picks a word, and shifts its byte down. */
#define OX_OWN_LOOK_UP
OX_SCALAR ox_ints ox_look_up(const void *table, ox_ints places) {
    const ox_ints *const quarter = (const ox_ints *)table, is_low = places < 128;
    ox_ints low = places >> 2, high = low;
    __asm__("vpermi2d %2, %1, %0" : "+v"(low) : "v"(quarter[0]), "v"(quarter[1]));
    __asm__("vpermi2d %2, %1, %0" : "+v"(high) : "v"(quarter[2]), "v"(quarter[3]));
    return ((low & is_low) | (high & ~is_low)) >> (places << 3 & 24) & 0xff;
}
#endif

#define OX_OWN_FLOAT16
typedef uint16_t ox_float16s OX_VECTOR(2 * OX_LANES);

OX_SCALAR ox_floats ox_get_float16(const uint16_t *from) {
    ox_floats wide;
    __asm__("vcvtph2ps %1, %0" : "=v"(wide) : "m"(OX_LOAD(ox_float16s, from)));
    return wide;
}

OX_SCALAR void ox_put_float16(uint16_t *to, ox_floats x) {
    __asm__("vcvtps2ph $0, %1, %0" : "=m"(OX_AT(ox_float16s, to)) : "v"(x));
}

OX_SCALAR ox_floats ox_round_float16_lanes(ox_floats x) {
    uint16_t codes[OX_LANES];
    ox_put_float16(codes, x);
    return ox_get_float16(codes);
}

#define OX_OWN_NARROWING
OX_SCALAR void ox_put_low_bytes(void *to, ox_ints x) {
#if OX_LANES == 8
    const ox_ints zero = {0}, halves = {0, 4};
    __asm__("vpshufb %2, %1, %0" : "=x"(x) : "x"(x), "xm"(zero + 0x0c080400));
    __asm__("vpermd %1, %2, %0" : "=x"(x) : "x"(x), "x"(halves));
    memcpy(to, &x, OX_LANES);
#else
    typedef uint8_t narrow OX_VECTOR(OX_LANES);
    OX_AT(narrow, to) = OX_CONVERT(x, narrow);
#endif
}
#endif

#endif
