/* Images without compression: BMP, the portable formats and TIFF. */
#ifndef OX_IMAGE_PLAIN_H
#define OX_IMAGE_PLAIN_H

#include "ox_image.h"

static inline ox_decoded ox_decode_bmp(ox_image *image) {
    const int64_t start = ox_little(image, 10, 4), header = ox_little(image, 14, 4);
    const int is_old = header == 12, field = is_old ? 2 : 4;
    const int64_t listed = ox_little(image, 18 + field, field), is_top_down = listed >> 31;
    const int64_t height = is_top_down ? ((int64_t)1 << 32) - listed : listed;
    const int bits = (int)ox_little(image, 20 + 2 * field, 2);
    const int64_t compression = is_old ? 0 : ox_little(image, 30, 4);
    const int64_t width = ox_little(image, 18, field), stride = (width * bits + 31) / 32 * 4;
    int64_t masks[3], units[3];
    if ((header < 40 && !is_old) || !ox_image_sized(image, width, height)) return OX_DAMAGED;
    if (bits != 1 && bits != 2 && bits != 4 && (bits % 8 || !bits || bits > 32)) return OX_DAMAGED;
    if (compression != 0 && compression != 3) return OX_UNSUPPORTED;
    if (start + stride * height > image->size) return OX_DAMAGED;
    for (int c = 0; c < 3; c++) {
        masks[c] = bits == 16 ? 0x7C00 >> 5 * c : 0xFF0000 >> 8 * c;
        if (compression && !(masks[c] = ox_little(image, 54 + 4 * c, 4))) return OX_DAMAGED;
        units[c] = masks[c] & -masks[c];
    }
    for (int64_t y = 0; image->rgb && y < height; y++) {
        const int64_t row = start + (is_top_down ? y : height - 1 - y) * stride;
        uint8_t *rgb = image->rgb + y * width * 3;
        for (int64_t x = 0; x < width; x++) {
            const int64_t entry = bits > 8 ? 0 : ox_sample(image->data + row, x, bits);
            const int64_t pixel = bits > 8 ? ox_little(image, row + x * (bits / 8), bits / 8)
                                           : ox_little(image, 14 + header + entry * (4 - is_old), 3);
            for (int c = 0; c < 3; c++) {
                *rgb++ = bits != 16 && !compression
                             ? (uint8_t)(pixel >> (16 - 8 * c))
                             : ox_rescaled((pixel & masks[c]) / units[c], masks[c] / units[c]);
            }
        }
    }
    return OX_DECODED;
}

/* The next number, of at most `digits` digits, after blanks and comments; or -1. */
OX_KERNEL int64_t ox_pnm_number(const ox_image *image, int64_t *at, int digits) {
    int64_t value = -1;
    for (int in_comment = 0; *at < image->size; ++*at) {
        const int c = image->data[*at];
        in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
        if (!in_comment && c > ' ') break;
    }
    for (; digits-- && *at < image->size && image->data[*at] - (unsigned)'0' < 10; ++*at) {
        value = ox_most(value, 0) * 10 + image->data[*at] - '0';
    }
    return value;
}

/* P1 to P3 are bits, grey and colour in text; P4 to P6 are the same in binary. */
static inline ox_decoded ox_decode_pnm(ox_image *image) {
    const int kind = image->data[1] - '1', is_text = kind < 3, is_bitmap = kind % 3 == 0;
    const int channels = kind % 3 == 2 ? 3 : 1;
    int64_t at = 2, stride;
    const int64_t width = ox_pnm_number(image, &at, 12);
    const int64_t height = ox_pnm_number(image, &at, 12);
    const int64_t top = is_bitmap ? 1 : ox_pnm_number(image, &at, 12);
    const int bytes = !is_text && top > 255 ? 2 : 1;
    if (!ox_image_sized(image, width, height) || top < 1 || top > 65535) return OX_DAMAGED;
    stride = is_bitmap && !is_text ? (width + 7) / 8 : width * channels * bytes;
    if (at + 1 + stride * height > image->size) return OX_DAMAGED;
    for (int64_t y = 0; image->rgb && y < height; y++) {
        for (int64_t k = 0; k < width * channels; k++) {
            const int64_t row = at + 1 + y * stride;
            const int64_t value = is_text     ? ox_pnm_number(image, &at, is_bitmap ? 1 : 12)
                                  : is_bitmap ? ox_sample(image->data + row, k, 1)
                                              : ox_big(image, row + k * bytes, bytes);
            if (value < 0) return OX_DAMAGED;
            memset(image->rgb + y * width * 3 + k * (3 / channels),
                   ox_rescaled(is_bitmap ? !value : value, top), (size_t)(3 / channels));
        }
    }
    return OX_DECODED;
}

enum {
    OX_TIFF_WIDTH = 256, OX_TIFF_HEIGHT, OX_TIFF_BITS, OX_TIFF_COMPRESSION, OX_TIFF_COLOUR = 262,
    OX_TIFF_FILL_ORDER = 266, OX_TIFF_STRIPS = 273, OX_TIFF_ORIENTATION, OX_TIFF_CHANNELS = 277,
    OX_TIFF_STRIP_ROWS, OX_TIFF_PLANES = 284, OX_TIFF_PALETTE = 320, OX_TIFF_TILE_WIDTH = 322,
    OX_TIFF_SAMPLE_FORMAT = 339
};
enum { OX_TIFF_WHITE_IS_ZERO, OX_TIFF_BLACK_IS_ZERO, OX_TIFF_RGB, OX_TIFF_INDEXED };

/* Where a tag of the first directory is, or 0. */
OX_KERNEL int64_t ox_tiff_entry(const ox_image *image, int tag) {
    const int is_big = image->data[0] == 'M';
    int64_t at = ox_image_number(image, 4, 4, is_big) + 2;
    for (int64_t left = ox_image_number(image, at - 2, 2, is_big); left; left--, at += 12) {
        if (ox_image_number(image, at, 2, is_big) == tag) return at;
    }
    return 0;
}

OX_KERNEL int64_t ox_tiff_item(const ox_image *image, int64_t entry, int64_t k, int64_t absent) {
    const int is_big = image->data[0] == 'M';
    const int64_t type = ox_image_number(image, entry + 2, 2, is_big);
    const int64_t count = ox_image_number(image, entry + 4, 4, is_big);
    const int bytes = type == 1 ? 1 : type == 3 ? 2 : 4;
    const int64_t at = count * bytes > 4 ? ox_image_number(image, entry + 8, 4, is_big) : entry + 8;
    return entry && k < count ? ox_image_number(image, at + k * bytes, bytes, is_big) : absent;
}

static inline int64_t ox_tiff_value(const ox_image *image, int tag, int64_t absent) {
    return ox_tiff_item(image, ox_tiff_entry(image, tag), 0, absent);
}

static inline ox_decoded ox_decode_tiff(ox_image *image) {
    const int64_t width = ox_tiff_value(image, OX_TIFF_WIDTH, 0);
    const int64_t height = ox_tiff_value(image, OX_TIFF_HEIGHT, 0);
    const int64_t bits = ox_tiff_value(image, OX_TIFF_BITS, 1);
    const int64_t channels = ox_tiff_value(image, OX_TIFF_CHANNELS, 1);
    const int64_t colour = ox_tiff_value(image, OX_TIFF_COLOUR, OX_TIFF_WHITE_IS_ZERO);
    const int64_t rows = ox_tiff_value(image, OX_TIFF_STRIP_ROWS, height);
    const int64_t strips = ox_tiff_entry(image, OX_TIFF_STRIPS);
    const int64_t palette = ox_tiff_entry(image, OX_TIFF_PALETTE);
    int64_t stride;
    if (!ox_image_sized(image, width, height) || !rows || !channels) return OX_DAMAGED;
    if (ox_tiff_value(image, OX_TIFF_COMPRESSION, 1) != 1 || ox_tiff_entry(image, OX_TIFF_TILE_WIDTH) ||
        ox_tiff_value(image, OX_TIFF_FILL_ORDER, 1) != 1 || ox_tiff_value(image, OX_TIFF_ORIENTATION, 1) != 1 ||
        ox_tiff_value(image, OX_TIFF_SAMPLE_FORMAT, 1) != 1 || colour > OX_TIFF_INDEXED ||
        (channels > 1 && ox_tiff_value(image, OX_TIFF_PLANES, 1) != 1) || channels > 4 ||
        (colour == OX_TIFF_RGB) != (channels > 2) || !bits || 8 % bits) {
        return OX_UNSUPPORTED;
    }
    stride = (width * channels * bits + 7) / 8;
    if (stride * height > image->size) return OX_DAMAGED;
    for (int64_t y = 0; image->rgb && y < height; y++) {
        const int64_t row = ox_tiff_item(image, strips, y / rows, image->size) + y % rows * stride;
        if (row + stride > image->size) return OX_DAMAGED;
        for (int64_t x = 0; x < width; x++) {
            uint8_t *const rgb = image->rgb + (y * width + x) * 3;
            const int entry = ox_sample(image->data + row, x * channels, (int)bits);
            ox_unpack_pixel(rgb, image->data + row, x, (int)channels, (int)bits);
            for (int c = 0; c < 3; c++) {
                if (colour == OX_TIFF_WHITE_IS_ZERO) rgb[c] ^= 255;
                if (colour != OX_TIFF_INDEXED) continue;
                rgb[c] = (uint8_t)(ox_tiff_item(image, palette, (c << bits) + entry, 0) >> 8);
            }
        }
    }
    return OX_DECODED;
}

#endif
