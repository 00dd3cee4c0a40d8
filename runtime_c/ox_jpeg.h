/* JPEG (ITU T.81): sequential and progressive, Huffman-coded, of 8 bits, grey or in three colours.
 * The inverse transform, upsampling and colours round as libjpeg-turbo does, which ONNX asks for. */
#ifndef OX_JPEG_H
#define OX_JPEG_H

#include "ox_image.h"
#include "ox_inflate.h"

typedef struct ox_jpeg_plane {
    int id, across, down, table; /* `across` and `down` count its blocks in a unit */
    int dc_code, ac_code, previous_dc;
    int64_t width, height, columns, rows; /* in samples, and in blocks up to whole units */
    int16_t *blocks;                      /* 64 to a block: coefficients, and later samples */
} ox_jpeg_plane;

typedef struct ox_jpeg {
    ox_image *image;
    int64_t at, restart, empty_blocks;
    int byte, bits_left, is_cut_short;
    int count, across, down, is_progressive, is_rgb;
    int first, last, is_refinement, shift; /* of the scan */
    ox_jpeg_plane planes[3];
    ox_prefix_code codes[8]; /* four for DC, then four for AC */
    uint16_t steps[4][64];   /* of quantisation, in zigzag order like the coefficients */
} ox_jpeg;

/* Entropy-coded data */

static inline int ox_jpeg_bit(void *source) {
    ox_jpeg *const j = (ox_jpeg *)source;
    if (!j->bits_left) {
        j->byte = (int)ox_big(j->image, j->at, 1);
        if (j->at >= j->image->size || (j->byte == 255 && ox_big(j->image, j->at + 1, 1))) {
            return j->is_cut_short = 1, 0;
        }
        j->at += 1 + (j->byte == 255), j->bits_left = 8;
    }
    return j->byte >> --j->bits_left & 1;
}

OX_KERNEL int ox_jpeg_bits(ox_jpeg *j, int count) {
    int value = 0;
    while (count--) value = 2 * value + ox_jpeg_bit(j);
    return value;
}

static inline int ox_jpeg_signed(ox_jpeg *j, int count) {
    const int value = ox_jpeg_bits(j, count);
    return 2 * value < 1 << count ? value - (1 << count) + 1 : value;
}

/* Passes `zeros` coefficients that are zero, refining the others. Gives the next zero's place. */
static inline int ox_jpeg_refine(ox_jpeg *j, int16_t *block, int k, int zeros) {
    for (; k <= j->last && (block[k] || zeros--); k++) {
        if (block[k] && ox_jpeg_bit(j)) {
            block[k] = (int16_t)(block[k] + (block[k] < 0 ? -1 : 1) * (1 << j->shift));
        }
    }
    return k;
}

/* Reads what the scan holds of one block, and gives whether that was valid. */
static inline int ox_jpeg_block(ox_jpeg *j, ox_jpeg_plane *plane, int16_t *block) {
    const int unit = 1 << j->shift;
    int k = j->first ? j->first : 1;
    if (!j->first && j->is_refinement) {
        block[0] = (int16_t)(block[0] | ox_jpeg_bit(j) * unit);
    } else if (!j->first) {
        const int size = ox_read_symbol(&j->codes[plane->dc_code], ox_jpeg_bit, j);
        if (size < 0 || size > 15) return 0;
        plane->previous_dc = (int16_t)(plane->previous_dc + ox_jpeg_signed(j, size));
        block[0] = (int16_t)(plane->previous_dc * unit);
    }
    for (; k <= j->last && !j->empty_blocks; k++) {
        const int symbol = ox_read_symbol(&j->codes[plane->ac_code], ox_jpeg_bit, j);
        const int zeros = symbol / 16, size = symbol % 16;
        int value;
        if (symbol < 0) return 0;
        if (!size && zeros < 15) {
            j->empty_blocks = j->is_progressive ? (1 << zeros) + ox_jpeg_bits(j, zeros) : 1;
            break;
        }
        value = ox_jpeg_signed(j, size) * unit;
        k = j->is_refinement ? ox_jpeg_refine(j, block, k, zeros) : k + zeros;
        if (size && k > j->last) return 0;
        if (size) block[k] = (int16_t)value;
    }
    if (j->empty_blocks && j->is_refinement) ox_jpeg_refine(j, block, k, 64);
    j->empty_blocks -= j->empty_blocks > 0;
    return !j->is_cut_short;
}

/* The next marker's code, which is passed; or -1. */
static inline int ox_jpeg_marker(ox_jpeg *j) {
    while (j->at < j->image->size - 1) {
        const uint8_t *const pair = j->image->data + j->at++;
        if (pair[0] == 255 && pair[1] && pair[1] != 255) return j->at++, pair[1];
    }
    return -1;
}

static inline int ox_jpeg_scan(ox_jpeg *j, int64_t at) {
    ox_jpeg_plane *planes[3];
    const int count = (int)ox_big(j->image, at++, 1);
    int64_t columns, rows;
    if (count < 1 || count > j->count) return 0;
    for (int k = 0, found = 0; k < count; k++, found++, at += 2) {
        const int codes = (int)ox_big(j->image, at + 1, 1);
        while (found < j->count && j->planes[found].id != ox_big(j->image, at, 1)) found++;
        if (found == j->count) return 0;
        planes[k] = &j->planes[found];
        planes[k]->dc_code = codes >> 4 & 3, planes[k]->ac_code = 4 + (codes & 3);
    }
    j->first = j->is_refinement = j->shift = 0, j->last = 63;
    if (j->is_progressive) {
        j->first = (int)ox_big(j->image, at, 1), j->last = (int)ox_big(j->image, at + 1, 1);
        j->is_refinement = ox_big(j->image, at + 2, 1) > 15, j->shift = (int)ox_big(j->image, at + 2, 1) & 15;
        if (j->first > j->last || j->last > 63) return 0;
    }
    columns = count > 1 ? planes[0]->columns / planes[0]->across : (planes[0]->width + 7) / 8;
    rows = count > 1 ? planes[0]->rows / planes[0]->down : (planes[0]->height + 7) / 8;
    for (int64_t unit = 0; unit < rows * columns; unit++) {
        if (!unit || (j->restart && unit % j->restart == 0)) {
            if (unit && (ox_jpeg_marker(j) & ~7) != 0xD0) return 0;
            j->bits_left = 0, j->empty_blocks = 0;
            for (int k = 0; k < count; k++) planes[k]->previous_dc = 0;
        }
        for (int k = 0; k < count; k++) {
            const int across = count > 1 ? planes[k]->across : 1, down = count > 1 ? planes[k]->down : 1;
            for (int b = 0; b < across * down; b++) {
                const int64_t x = unit % columns * across + b % across, y = unit / columns * down + b / across;
                if (!ox_jpeg_block(j, planes[k], planes[k]->blocks + 64 * (y * planes[k]->columns + x))) return 0;
            }
        }
    }
    return 1;
}

/* Segments */

static inline ox_decoded ox_jpeg_frame(ox_jpeg *j, int64_t at) {
    ox_image *const image = j->image;
    int64_t blocks = 0;
    if (j->count || !ox_image_sized(image, ox_big(image, at + 3, 2), ox_big(image, at + 1, 2))) return OX_DAMAGED;
    j->count = (int)ox_big(image, at + 5, 1);
    if (ox_big(image, at, 1) != 8 || (j->count != 1 && j->count != 3)) return OX_UNSUPPORTED;
    for (int k = 0; k < j->count; k++) {
        ox_jpeg_plane *const plane = &j->planes[k];
        const int fields = (int)ox_big(image, at + 6 + 3 * k, 3);
        plane->id = fields >> 16, plane->table = fields & 3;
        plane->across = fields >> 12 & 15, plane->down = fields >> 8 & 15;
        if (!plane->across || !plane->down) return OX_DAMAGED;
        j->across = (int)ox_most(j->across, plane->across), j->down = (int)ox_most(j->down, plane->down);
    }
    j->is_rgb |= j->planes[0].id == 'R' && j->planes[1].id == 'G' && j->planes[2].id == 'B';
    for (int k = 0; k < j->count; k++) {
        ox_jpeg_plane *const plane = &j->planes[k];
        if (j->across % plane->across || j->down % plane->down) return OX_UNSUPPORTED;
        plane->width = (image->width * plane->across + j->across - 1) / j->across;
        plane->height = (image->height * plane->down + j->down - 1) / j->down;
        plane->columns = ((image->width - 1) / (8 * j->across) + 1) * plane->across;
        plane->rows = ((image->height - 1) / (8 * j->down) + 1) * plane->down;
        if (image->rgb) plane->blocks = (int16_t *)(void *)image->memory + 64 * blocks;
        blocks += plane->columns * plane->rows;
    }
    if (blocks > 8 * image->size) return OX_DAMAGED; /* each takes a bit at least */
    image->memory_bytes = 128 * blocks;
    if (image->rgb) memset(image->memory, 0, (size_t)image->memory_bytes);
    return OX_DECODED;
}

static inline int ox_jpeg_codes(ox_jpeg *j, int64_t at, int64_t end) {
    while (at < end) {
        const int which = (int)ox_big(j->image, at++, 1);
        ox_prefix_code *const code = &j->codes[(which >> 2 & 4) | (which & 3)];
        int total = 0;
        for (int length = 1; length <= 16; length++) {
            total += code->counts[length] = (uint16_t)ox_big(j->image, at++, 1);
        }
        if (total > 256) return 0;
        for (int k = 0; k < total; k++) code->symbols[k] = (uint16_t)ox_big(j->image, at++, 1);
    }
    return 1;
}

static inline void ox_jpeg_steps(ox_jpeg *j, int64_t at, int64_t end) {
    while (at < end) {
        const int which = (int)ox_big(j->image, at++, 1), bytes = which > 15 ? 2 : 1;
        for (int k = 0; k < 64; k++, at += bytes) j->steps[which & 3][k] = (uint16_t)ox_big(j->image, at, bytes);
    }
}

/* Pixels */

/* The inverse cosine transform of eight values. The table is sqrt(2) cos((2x + 1) u pi / 16) with
 * 13 bits of fraction, as the rounded factors of Loeffler's algorithm sum to it. */
static inline void ox_jpeg_transform(int64_t *values, int stride, int shift) {
    static const int16_t basis[4][8] = {{8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260},
                                        {8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436},
                                        {8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633},
                                        {8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363}};
    int64_t sums[4][2] = {{0}}; /* of the even and the odd frequencies */
    for (int u = 0; u < 8; u++) {
        for (int x = 0; x < 4; x++) sums[x][u % 2] += values[u * stride] * basis[x][u];
    }
    for (int x = 0; x < 4; x++) {
        values[x * stride] = (sums[x][0] + sums[x][1] + (1 << (shift - 1))) >> shift;
        values[(7 - x) * stride] = (sums[x][0] - sums[x][1] + (1 << (shift - 1))) >> shift;
    }
}

static inline uint8_t ox_saturated_byte(int64_t value) { return (uint8_t)ox_most(0, ox_least(value, 255)); }

static inline void ox_jpeg_samples(int16_t *block, const uint16_t *steps) {
    int64_t values[64];
    for (int diagonal = 0, k = 0; diagonal < 15; diagonal++) { /* the zigzag */
        for (int i = (int)ox_most(0, diagonal - 7); i <= diagonal && i < 8; i++, k++) {
            const int row = diagonal % 2 ? i : diagonal - i;
            values[8 * row + diagonal - row] = (int64_t)block[k] * steps[k];
        }
    }
    for (int k = 0; k < 8; k++) ox_jpeg_transform(values + k, 8, 11);
    for (int k = 0; k < 8; k++) ox_jpeg_transform(values + 8 * k, 1, 18);
    for (int k = 0; k < 64; k++) block[k] = ox_saturated_byte(values[k] + 128);
}

static inline int ox_jpeg_sample(const ox_jpeg_plane *plane, int64_t x, int64_t y) {
    x = ox_most(0, ox_least(x, plane->width - 1)), y = ox_most(0, ox_least(y, plane->height - 1));
    return plane->blocks[64 * ((y >> 3) * plane->columns + (x >> 3)) + 8 * (y & 7) + (x & 7)];
}

/* A plane at half the resolution is interpolated, and any other repeated. */
static inline int ox_jpeg_upsampled(const ox_jpeg_plane *plane, int wide, int tall, int x, int y) {
    const int column = x / wide, row = y / tall, near = ox_jpeg_sample(plane, column, row);
    const int side = column + 2 * (x % 2) - 1, other = row + 2 * (y % 2) - 1;
    if (wide * tall == 1 || wide > 2 || tall > 2 || (wide == 2 && plane->width <= 2)) return near;
    if (tall == 1) return (3 * near + ox_jpeg_sample(plane, side, row) + 1 + x % 2) >> 2;
    if (wide == 1) return (3 * near + ox_jpeg_sample(plane, column, other) + 1 + y % 2) >> 2;
    return (9 * near + 3 * (ox_jpeg_sample(plane, side, row) + ox_jpeg_sample(plane, column, other)) +
            ox_jpeg_sample(plane, side, other) + 8 - x % 2) >> 4;
}

static inline void ox_jpeg_pixels(const ox_jpeg *j) {
    const int width = (int)j->image->width, height = (int)j->image->height;
    uint8_t *rgb;
    for (int c = 0; c < 3; c++) {
        const ox_jpeg_plane *const plane = &j->planes[c % j->count];
        const int wide = j->across / plane->across, tall = j->down / plane->down;
        for (int64_t b = 0; c < j->count && b < plane->columns * plane->rows; b++) {
            ox_jpeg_samples(plane->blocks + 64 * b, j->steps[plane->table]);
        }
        rgb = j->image->rgb;
        for (int y = 0; y < height; y++) {
            for (int x = 0; x < width; x++, rgb += 3) rgb[c] = (uint8_t)ox_jpeg_upsampled(plane, wide, tall, x, y);
        }
    }
    if (j->count == 1 || j->is_rgb) return;
    for (rgb = j->image->rgb; rgb < j->image->rgb + (int64_t)3 * width * height; rgb += 3) {
        const int32_t luma = rgb[0] * 65536 + 32768, blue = rgb[1] - 128, red = rgb[2] - 128;
        rgb[0] = ox_saturated_byte((luma + 91881 * red) >> 16);
        rgb[1] = ox_saturated_byte((luma - 22554 * blue - 46802 * red) >> 16);
        rgb[2] = ox_saturated_byte((luma + 116130 * blue) >> 16);
    }
}

static inline ox_decoded ox_decode_jpeg(ox_image *image) {
    enum { BASELINE = 0xC0, PROGRESSIVE = 0xC2, CODES = 0xC4, LAST_FRAME = 0xCF, END = 0xD9 };
    enum { SCAN = 0xDA, STEPS = 0xDB, RESTART_INTERVAL = 0xDD, ADOBE = 0xEE, MOST_SCANS = 1000 };
    ox_jpeg j;
    int scans = 0, marker;
    memset(&j, 0, sizeof j);
    j.image = image;
    while ((marker = ox_jpeg_marker(&j)) >= 0 && marker != END) {
        const int64_t at = j.at + 2;
        if (marker < BASELINE || (marker > LAST_FRAME && marker < END)) continue; /* has no body */
        if ((j.at += ox_big(image, j.at, 2)) > image->size) return OX_DAMAGED;
        if (marker <= PROGRESSIVE) {
            const ox_decoded frame = ox_jpeg_frame(&j, at);
            if (frame != OX_DECODED || !image->rgb) return frame;
            j.is_progressive = marker == PROGRESSIVE;
        } else if (marker == CODES) {
            if (!ox_jpeg_codes(&j, at, j.at)) return OX_DAMAGED;
        } else if (marker <= LAST_FRAME) {
            return OX_UNSUPPORTED;
        } else if (marker == SCAN) {
            if (++scans > MOST_SCANS || !ox_jpeg_scan(&j, at)) return OX_DAMAGED;
        } else if (marker == STEPS) {
            ox_jpeg_steps(&j, at, j.at);
        } else if (marker == RESTART_INTERVAL) {
            j.restart = ox_big(image, at, 2);
        } else if (marker == ADOBE && ox_image_has(image, at, "Adobe", 5)) {
            j.is_rgb = !ox_big(image, at + 11, 1);
        }
    }
    if (!scans || (j.is_progressive && marker != END)) return OX_DAMAGED; /* scans may be missing */
    ox_jpeg_pixels(&j);
    return OX_DECODED;
}

#endif
