/* NEON on 64-bit Arm.
 *
 * A tile fills all 32 registers. Its instructions are volatile assembly, which keeps them in their
 * order: left free, compilers move loads up until the sums spill. */

/* A later unit names its architecture here and not in a flag, whose spelling differs between
 * compilers. gcc takes it for the whole file, and clang for each statement of assembly. */
#if defined(__clang__)
#define OX_LATER(instruction) ".arch armv8.6-a+simd\n\t" instruction
#elif defined(OX_ARM_ARCH)
#define OX_LATER(instruction) instruction
#define OX_ARM_PRAGMA(words) _Pragma(#words)
#define OX_ARM_TARGET(name) OX_ARM_PRAGMA(GCC target(name))
OX_ARM_TARGET(OX_ARM_ARCH)
#endif

#include <arm_neon.h>

#define OX_OWN_ADD_PRODUCT
#define OX_OWN_DOUBLE_ADD
#define OX_OWN_HALF_W
#define OX_OWN_BRAIN_W
#include "ox_products.h"

#define ox_double_add(sum, a, w) (ox_doubles)vfmaq_f64((float64x2_t)(sum), (float64x2_t)(a), (float64x2_t)(w))

#define OX_INTO(instruction, sum, a, w) __asm__ volatile(instruction : "+w"(sum) : "w"(a), "w"(w))

/* The low halves of two registers in turns. Compilers would pick something with fewer ports. */
#define ox_zip(shape, a, b) __extension__({                                                       \
    ox_words zipped;                                                                              \
    __asm__("zip1 %0." #shape ", %1." #shape ", %2." #shape : "=w"(zipped) : "w"(a), "w"(b));     \
    zipped;                                                                                       \
})

/* Given the intrinsic, gcc copies sums from register to register. */
OX_SCALAR ox_floats ox_add_product(ox_floats sum, ox_floats a, ox_floats b) {
    __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(sum) : "w"(a), "w"(b));
    return sum;
}

/* A float is the first lane of its register, whatever its four bytes stand for. */
OX_SCALAR float ox_first_lane(const void *four_bytes) {
    float lane;
    memcpy(&lane, four_bytes, sizeof lane);
    return lane;
}

#define ox_float_rows_1 ox_first_lane
#define ox_float_rows_4(a) OX_LOAD(ox_words, a)
#define ox_float_into(sum, a, w, n) OX_INTO("fmla %0.4s, %2.4s, %1.s[" #n "]", sum, a, w)

#define ox_half_rows_1 ox_float_rows_1
#define ox_half_rows_4 ox_float_rows_4
#define ox_half_into ox_float_into
#define ox_half_w(w) (ox_floats)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(w)))

#define ox_brain_rows_1 ox_float_rows_1
#define ox_brain_rows_4 ox_float_rows_4
#define ox_brain_into ox_float_into
#define ox_brain_w(w) (ox_floats)ox_zip(8h, vdupq_n_u16(0), vld1_u16(w))

/* Of each byte, those from `shift` on. */
#define ox_top_bits(words, shift) (ox_words)((uint8x16_t)(words) >> (shift))

/* The stages of a product of int8, which passes through 16 bits. */
#define OX_PRODUCTS(instruction, access, products, a, w) \
    __asm__ volatile(instruction : access(products) : "w"(a), "w"(w))
#define ox_multiply(sum, products, a, w) OX_PRODUCTS("smull %0.8h, %1.8b, %2.8b", "=w", products, a, w)
#define ox_add_pairs(sum, products, a, w) __asm__ volatile("sadalp %0.4s, %1.8h" : "+w"(sum) : "w"(products))

/* widening: two int8 by two int8, in the low half of a vector. */
OX_SCALAR ox_words ox_widening_w(const int8_t *w) {
    ox_words low;
    __asm__("ldr %d0, %1" : "=w"(low) : "m"(OX_LOAD(ox_lane_halves, w)));
    return low;
}

/* From a general register: a load that spreads would take a turn of the vector pipes. */
OX_SCALAR ox_words ox_widening_a(const int8_t *a) {
    uint16_t pair;
    ox_words spread;
    memcpy(&pair, a, sizeof pair);
    __asm__("dup %0.8h, %w1" : "=w"(spread) : "r"(pair));
    return spread;
}

/* paired: four int8 by four int8. Products two apart are added in 16 bits, which fails if all
 * their factors are -128. For that the first two bytes of every lane go to the low half. */
#define ox_paired_w(w) OX_LOAD(ox_words, w)

OX_SCALAR int8x16_t ox_by_halves(ox_words x) {
    const uint8x16_t order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    return vqtbl1q_s8((int8x16_t)x, order);
}

OX_SCALAR ox_words ox_paired_a(const int8_t *a) {
    const uint8x16_t order = {0, 1, 0, 1, 0, 1, 0, 1, 2, 3, 2, 3, 2, 3, 2, 3};
    ox_words spread;
    __asm__("tbl %0.16b, {%1.16b}, %2.16b" : "=w"(spread) : "w"(ox_first_lane(a)), "w"(order));
    return spread;
}

/* Compilers reorder each vector of weights once for all rows. */
#define ox_low_half(sum, products, a, w) ox_multiply(sum, products, a, ox_by_halves(w))
#define ox_add_high_half(sum, products, a, w) \
    OX_PRODUCTS("smlal2 %0.8h, %1.16b, %2.16b", "+w", products, a, ox_by_halves(w))
