/* Which vector units this processor has. Asking can take microseconds: keep the answer. */
#ifndef OX_CPU_H
#define OX_CPU_H

#if defined(__x86_64__)
#include <cpuid.h>

typedef struct ox_cpuid {
    unsigned a, b, c, d;
} ox_cpuid;

static inline ox_cpuid ox_ask_cpu(unsigned leaf) {
    ox_cpuid answer = {0, 0, 0, 0};
    __get_cpuid_count(leaf, 0, &answer.a, &answer.b, &answer.c, &answer.d);
    return answer;
}

static inline int ox_all_bits(unsigned word, unsigned bits) { return (word & bits) == bits; }

/* The registers that the operating system preserves. Needs OSXSAVE. */
static inline unsigned ox_saved_registers(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

static inline int onnxc_has_sse2(void) { return 1; }

static inline int onnxc_has_avx2(void) {
    return ox_all_bits(ox_ask_cpu(1).c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C) &&
           ox_all_bits(ox_saved_registers(), 0x06) &&
           ox_all_bits(ox_ask_cpu(7).b, bit_AVX2 | bit_BMI2);
}

static inline int onnxc_has_avx512(void) {
    return onnxc_has_avx2() && ox_all_bits(ox_saved_registers(), 0xe6) &&
           ox_all_bits(ox_ask_cpu(7).b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
}

static inline int onnxc_has_vnni(void) {
    return onnxc_has_avx512() && ox_all_bits(ox_ask_cpu(7).c, bit_AVX512VNNI);
}

#elif defined(__aarch64__)

static inline int onnxc_has_neon(void) { return 1; }

#if defined(__linux__)
#include <sys/auxv.h>
static inline int onnxc_has_dotprod(void) { return (getauxval(AT_HWCAP) >> 20) & 1; /* ASIMDDP */ }
#elif defined(_WIN32)
#include <windows.h>
static inline int onnxc_has_dotprod(void) { return IsProcessorFeaturePresent(43); /* V82_DP */ }
#else /* Every Mac has it, and firmware knows its processor. */
static inline int onnxc_has_dotprod(void) { return 1; }
#endif

#elif defined(__wasm__)

/* An engine without it refuses the whole file. */
static inline int onnxc_has_simd128(void) { return 1; }

#endif

static inline int onnxc_has_generic(void) { return 1; }

#endif
