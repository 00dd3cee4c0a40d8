/* Stockham's fast Fourier transform, which needs no reordering and whose inner loops vectorise.
 *
 * A buffer is a plane of real parts and then one of imaginary parts. `roots` holds
 * exp(-2 pi i k / length) as pairs. Before a pass the buffer holds `width` interleaved signals of
 * radix * rest samples; after it, width * radix signals of `rest` samples. */
#ifndef OX_FOURIER_H
#define OX_FOURIER_H

#include "ox_run.h"

static inline void ox_fourier_pass_4(const double *restrict from, double *restrict to,
                                     const double *roots, int64_t step, int64_t rest,
                                     int64_t width) {
    const int64_t quarter = rest * width, plane = 4 * quarter;
    for (int64_t p = 0; p < rest; p++) {
        const double *const re = from + p * width, *const im = re + plane;
        double *const out_re = to + 4 * p * width, *const out_im = out_re + plane;
        const double cos1 = roots[2 * step * p], sin1 = roots[2 * step * p + 1];
        const double cos2 = roots[4 * step * p], sin2 = roots[4 * step * p + 1];
        const double cos3 = roots[6 * step * p], sin3 = roots[6 * step * p + 1];
        OX_SIMD
        for (int64_t q = 0; q < width; q++) {
            const int64_t b = q + quarter, c = b + quarter, d = c + quarter;
            const double even_re = re[q] + re[c], even_im = im[q] + im[c];
            const double odd_re = re[b] + re[d], odd_im = im[b] + im[d];
            const double gap_re = re[q] - re[c], gap_im = im[q] - im[c];
            const double turn_re = im[b] - im[d], turn_im = re[d] - re[b]; /* times -i */
            const double re1 = gap_re + turn_re, im1 = gap_im + turn_im;
            const double re2 = even_re - odd_re, im2 = even_im - odd_im;
            const double re3 = gap_re - turn_re, im3 = gap_im - turn_im;
            out_re[q] = even_re + odd_re;
            out_im[q] = even_im + odd_im;
            out_re[q + width] = re1 * cos1 - im1 * sin1;
            out_im[q + width] = re1 * sin1 + im1 * cos1;
            out_re[q + 2 * width] = re2 * cos2 - im2 * sin2;
            out_im[q + 2 * width] = re2 * sin2 + im2 * cos2;
            out_re[q + 3 * width] = re3 * cos3 - im3 * sin3;
            out_im[q + 3 * width] = re3 * sin3 + im3 * cos3;
        }
    }
}

/* For any radix, at a cost for each sample that grows with it. */
static inline void ox_fourier_pass(const double *restrict from, double *restrict to,
                                   const double *roots, int64_t step, int64_t rest, int64_t width,
                                   int64_t radix) {
    const int64_t plane = radix * rest * width, length = radix * rest * step;
    for (int64_t p = 0; p < rest; p++) {
        for (int64_t k = 0; k < radix; k++) {
            double *const out_re = to + (radix * p + k) * width, *const out_im = out_re + plane;
            int64_t root = step * p * k;
            for (int64_t j = 0; j < radix; j++) {
                const double *const re = from + (p + j * rest) * width, *const im = re + plane;
                const double cosine = roots[2 * root], sine = roots[2 * root + 1];
                OX_SIMD
                for (int64_t q = 0; q < width; q++) {
                    out_re[q] = (j ? out_re[q] : 0) + re[q] * cosine - im[q] * sine;
                    out_im[q] = (j ? out_im[q] : 0) + re[q] * sine + im[q] * cosine;
                }
                root += step * rest * k;
                root -= root >= length ? length : 0;
            }
        }
    }
}

/* Transforms `count` interleaved signals, and returns the buffer that holds the result. */
OX_KERNEL double *ox_fourier(double *data, double *spare, const double *roots, int64_t length,
                             int64_t count) {
    for (int64_t rest = length, step = 1; rest > 1;) {
        double *const result = spare;
        int64_t radix = rest % 4 ? 2 : 4;
        while (rest % radix) radix++;
        rest /= radix;
        if (radix == 4) ox_fourier_pass_4(data, result, roots, step, rest, step * count);
        else ox_fourier_pass(data, result, roots, step, rest, step * count, radix);
        step *= radix, spare = data, data = result;
    }
    return data;
}

#endif
