/* PNG, of every colour type and depth, interlaced or not. Alpha is dropped. */
#ifndef OX_PNG_H
#define OX_PNG_H

#include "ox_image.h"
#include "ox_inflate.h"

#define OX_MOST_INFLATION 1032 /* DEFLATE's highest ratio */

static inline int ox_paeth(int left, int above, int corner) {
    const int64_t to_left = ox_most(above - corner, corner - above);
    const int64_t to_above = ox_most(left - corner, corner - left);
    const int64_t to_corner = ox_most(left + above - 2 * corner, 2 * corner - left - above);
    return to_left <= to_above && to_left <= to_corner ? left : to_above <= to_corner ? above : corner;
}

/* A row follows the byte that names its filter. `previous` is null for the first. */
static inline void ox_unfilter(uint8_t *row, const uint8_t *previous, int64_t bytes, int pixel) {
    const int filter = row[-1];
    for (int64_t k = 0; filter && k < bytes; k++) {
        const int left = k >= pixel ? row[k - pixel] : 0, above = previous ? previous[k] : 0;
        const int corner = previous && k >= pixel ? previous[k - pixel] : 0;
        const int guess = filter == 1   ? left
                          : filter == 2 ? above
                          : filter == 3 ? (left + above) / 2
                                        : ox_paeth(left, above, corner);
        row[k] = (uint8_t)(row[k] + guess);
    }
}

typedef struct ox_png {
    int bits, channels, is_indexed, is_interlaced;
    uint8_t palette[256 * 3];
} ox_png;

/* The bytes of the filtered rows. Unless `rows` is null, they become pixels; -1 if they cannot. */
static inline int64_t ox_png_rows(const ox_image *image, const ox_png *png, uint8_t *rows) {
    /* The first column and row and the steps: of the whole image, then of Adam7's passes. */
    static const uint8_t passes[8][4] = {{0, 0, 1, 1}, {0, 0, 8, 8}, {4, 0, 8, 8}, {0, 4, 4, 8},
                                         {2, 0, 4, 4}, {0, 2, 2, 4}, {1, 0, 2, 2}, {0, 1, 1, 2}};
    int64_t total = 0;
    for (int k = png->is_interlaced; k <= 7 * png->is_interlaced; k++) {
        const int left = passes[k][0], top = passes[k][1], across = passes[k][2], down = passes[k][3];
        const int64_t columns = (image->width - left + across - 1) / across;
        const int64_t bytes = (columns * png->channels * png->bits + 7) / 8;
        if (!columns) continue;
        if (!rows) total += (image->height - top + down - 1) / down * (bytes + 1);
        for (int64_t y = top; rows && y < image->height; y += down, total += bytes + 1) {
            uint8_t *const row = rows + total + 1;
            if (row[-1] > 4) return -1;
            ox_unfilter(row, y == top ? 0 : row - bytes - 1, bytes, (png->channels * png->bits + 7) / 8);
            for (int64_t x = 0; x < columns; x++) {
                uint8_t *const rgb = image->rgb + (y * image->width + left + x * across) * 3;
                if (png->is_indexed) memcpy(rgb, png->palette + 3 * ox_sample(row, x, png->bits), 3);
                else ox_unpack_pixel(rgb, row, x, png->channels, png->bits);
            }
        }
    }
    return total;
}

static inline ox_decoded ox_decode_png(ox_image *image) {
    static const uint8_t channels[7] = {1, 0, 3, 1, 2, 0, 4}; /* by colour type */
    const int64_t colour = ox_big(image, 25, 1);
    int64_t filtered, packed = 0;
    ox_png png;
    png.bits = (int)ox_big(image, 24, 1), png.channels = colour < 7 ? channels[colour] : 0;
    png.is_indexed = colour == 3, png.is_interlaced = ox_big(image, 28, 1) != 0;
    if (!ox_image_has(image, 12, "IHDR", 4) || !png.channels || !png.bits || 16 % png.bits ||
        !ox_image_sized(image, ox_big(image, 16, 4), ox_big(image, 20, 4)) ||
        (filtered = ox_png_rows(image, &png, 0)) > image->size * OX_MOST_INFLATION) {
        return OX_DAMAGED;
    }
    image->memory_bytes = filtered + image->size; /* the rows, then the joined chunks */
    if (!image->rgb) return OX_DECODED;
    memset(png.palette, 0, sizeof png.palette);
    for (int64_t at = 8, bytes; at + 8 + (bytes = ox_big(image, at, 4)) <= image->size; at += bytes + 12) {
        if (ox_image_has(image, at + 4, "IEND", 4)) break;
        if (ox_image_has(image, at + 4, "PLTE", 4)) {
            ox_copy(png.palette, 0, image->data + at + 8, ox_least(bytes, sizeof png.palette));
        } else if (ox_image_has(image, at + 4, "IDAT", 4)) {
            ox_copy(image->memory, filtered + packed, image->data + at + 8, bytes);
            packed += bytes;
        }
    }
    if (!ox_inflate(image->memory + filtered, packed, image->memory, filtered)) return OX_DAMAGED;
    return ox_png_rows(image, &png, image->memory) < 0 ? OX_DAMAGED : OX_DECODED;
}

#endif
