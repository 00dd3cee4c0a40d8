/* What the units for Cortex-M share. */
#ifndef OX_CORTEX_M_H
#define OX_CORTEX_M_H

#ifdef __FAST_MATH__
#error "-ffast-math and -Ofast change this model's results: build it with -O2, -O3 or -Os"
#endif

#ifdef __ARM_BIG_ENDIAN
#error "this model's weights are little-endian: build it with -mlittle-endian"
#endif

/* Without the makefile's -fopenmp-simd, OX_SIMD is only a lost hint. */
#pragma GCC diagnostic ignored "-Wunknown-pragmas"

/* An IDE's project does not pass the makefile's flags, and the results depend on this one. gcc is
 * also held to -O2: below it the loops around the microkernels are slow, and above it large. */
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__) && defined(__OPTIMIZE__)
#pragma GCC optimize("O2", "fp-contract=off", "no-math-errno", "no-tree-loop-distribute-patterns")
#endif

#endif
