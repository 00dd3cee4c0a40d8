/* NEON with dot products. */
#ifndef OX_ARM_ARCH
#define OX_ARM_ARCH "arch=armv8.2-a+dotprod"
#endif
#include "ox_unit_neon.h"

/* dot: four int8 by four int8. */
#define ox_dot_w(w) OX_LOAD(ox_words, w)
#define ox_dot_rows_1 ox_float_rows_1
#define ox_dot_rows_2(a) vld1_u8((const uint8_t *)(a))
#define ox_dot_rows_4 ox_float_rows_4
#define ox_dot_into(sum, a, w, n) OX_INTO(OX_LATER("sdot %0.4s, %2.16b, %1.4b[") #n "]", sum, a, w)
