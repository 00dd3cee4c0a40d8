/* What the image decoders share. Each is safe on any bytes, and runs twice: with `rgb` null it
 * only finds the sizes, and refuses those that the stream is too short to fill. */
#ifndef OX_IMAGE_H
#define OX_IMAGE_H

#include "ox_run.h"

typedef enum ox_decoded { OX_DECODED, OX_DAMAGED, OX_UNSUPPORTED } ox_decoded;

typedef struct ox_image {
    const uint8_t *data;
    int64_t size;
    int64_t width, height, memory_bytes; /* set by the first run */
    uint8_t *rgb, *memory;
} ox_image;

#define OX_MOST_PIXELS ((int64_t)1 << 30)

/* An unsigned number of up to four bytes. Outside the stream it is 0. */
OX_KERNEL int64_t ox_image_number(const ox_image *image, int64_t at, int bytes, int is_big) {
    int64_t value = 0;
    if (at < 0 || at > image->size - bytes) return 0;
    for (int k = 0; k < bytes; k++) value = value << 8 | image->data[at + (is_big ? k : bytes - 1 - k)];
    return value;
}

static inline int64_t ox_big(const ox_image *image, int64_t at, int bytes) {
    return ox_image_number(image, at, bytes, 1);
}

static inline int64_t ox_little(const ox_image *image, int64_t at, int bytes) {
    return ox_image_number(image, at, bytes, 0);
}

static inline int ox_image_has(const ox_image *image, int64_t at, const char *mark, int bytes) {
    return at <= image->size - bytes && !memcmp(image->data + at, mark, (size_t)bytes);
}

/* Whether the sizes are usable. */
static inline int ox_image_sized(ox_image *image, int64_t width, int64_t height) {
    image->width = width, image->height = height;
    return width > 0 && height > 0 && width <= OX_MOST_PIXELS / height;
}

/* Sample k of a row that packs them from the high bit down; of 16 bits, the first byte. */
static inline int ox_sample(const uint8_t *row, int64_t k, int bits) {
    if (bits >= 8) return row[k * (bits / 8)];
    return row[k * bits / 8] >> (8 - bits - k * bits % 8) & ((1 << bits) - 1);
}

static inline uint8_t ox_rescaled(int64_t value, int64_t top) {
    return (uint8_t)((ox_least(value, top) * 510 + top) / (2 * top));
}

/* Pixel x of a row of grey or of red, green and blue, which may be followed by alpha. */
static inline void ox_unpack_pixel(uint8_t *rgb, const uint8_t *row, int64_t x, int channels, int bits) {
    for (int c = 0; c < 3; c++) {
        const int value = ox_sample(row, x * channels + (channels < 3 ? 0 : c), bits);
        rgb[c] = bits < 8 ? ox_rescaled(value, (1 << bits) - 1) : (uint8_t)value;
    }
}

#endif
