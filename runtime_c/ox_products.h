/* The microkernels that any unit can have. A unit's header adds its own. For each NAME:
 *
 *   ox_NAME_a    spreads the next few activations of a row over all lanes
 *   ox_NAME_w    loads the weights that go with them, one column to a lane
 *   ox_NAME_add  adds each lane's products to its sum
 *
 * The tiles of one that is `by_lane` or `stacked` take their activations another way:
 *
 *   ox_NAME_rows_N  loads the next N groups of a row, or of each row of a stack
 *   ox_NAME_into    (sum, a, w, n) adds the products with group n of those to `sum`, in place
 *
 * Those of one with `stages` run each stage(sum, spare, a, w) on all of a row's vectors before the
 * next, so that no instruction waits for the one before it.
 *
 * Every integer product is exact. */
#ifndef OX_PRODUCTS_H
#define OX_PRODUCTS_H

#include "ox_vector.h"

#define OX_CACHE_LINE 64

/* What the tiles of one block share. Weights are in panels of columns, `panel` elements apart. */
typedef struct ox_tile {
    const void *weights;
    ptrdiff_t panel;
    ptrdiff_t taps, tap_step; /* a row is made of `taps` pieces, each with its own pointer... */
    ptrdiff_t offset, depth;  /* ...of which `depth` elements from `offset` are read */
    ptrdiff_t columns;        /* that exist in the block */
    ptrdiff_t a_step;         /* between those elements, in a strided tile */
    const void *zeros;        /* if not null, the pointer to a piece that adds nothing */
    int resume;               /* add to the sums instead of starting from zero */
    uintptr_t ahead, ahead_step;
} ox_tile;

/* While tile `k` of `count` works, it fetches its share of the `panels` that come next, whose rows
 * are `width` groups of elements of `item` bytes. A tile makes `passes` over its own weights. */
OX_SCALAR void ox_look_ahead(ox_tile *tile, uintptr_t next, unsigned item, unsigned width,
                             unsigned group, unsigned panels, unsigned passes, unsigned k,
                             unsigned count) {
    const unsigned shift = count >= 4 * panels ? 2 : count >= 2 * panels; /* 1, 2 or 4 pieces */
    const uintptr_t piece = (uintptr_t)(tile->taps * tile->depth) * width * item >> shift;
    if (k >> shift >= panels) {
        tile->ahead = (uintptr_t)tile->weights, tile->ahead_step = 0;
    } else {
        tile->ahead = next + k % panels * (uintptr_t)tile->panel * item + k / panels * piece;
        tile->ahead_step = (width * group * item >> shift) / passes;
    }
}

/* Once all weights are in the cache, a tile fetches in its `steps` the `height` rows that lie a
 * `block` further on. It guesses their place from two of its own: a wrong prefetch is harmless. */
OX_SCALAR void ox_look_down(ox_tile *tile, const void *row, const void *next_row, uintptr_t block,
                            uintptr_t height, uintptr_t steps) {
    const uintptr_t gap = (uintptr_t)next_row - (uintptr_t)row;
    const uintptr_t step = (gap * height + steps - 1) / steps;
    if (step <= OX_CACHE_LINE) tile->ahead = (uintptr_t)row + gap * block, tile->ahead_step = step;
}

#define ox_float_a(a) ox_splat(*(a))
#define ox_float_w(w) OX_LOAD(ox_floats, w)
#define ox_float_add ox_add_product

OX_SCALAR ox_words ox_spread(const void *four_bytes) {
    const ox_words zero = {0};
    uint32_t word;
    memcpy(&word, four_bytes, 4);
    return zero + word;
}

/* plain: any 8-bit activation by an int8 weight. */
typedef int8_t ox_lane_bytes OX_VECTOR(OX_LANES);

OX_SCALAR ox_words ox_plain_spread(int32_t a) {
    const ox_words zero = {0};
    return zero + (uint32_t)a;
}

#define ox_plain_a(a) ox_plain_spread(*(a))
#define ox_plain_w(w) (ox_words)OX_CONVERT(OX_LOAD(ox_lane_bytes, w), ox_ints)
#define ox_plain_add(sum, a, w) ((sum) + (a) * (w))

/* word, long and double: two operands of the type of their sum. */
#if OX_LANES > 1
typedef uint64_t ox_longs OX_VECTOR(4 * OX_LANES);
typedef double ox_doubles OX_VECTOR(4 * OX_LANES);

#define ox_word_a ox_spread
#define ox_word_w(w) OX_LOAD(ox_words, w)
#define ox_word_add ox_plain_add

#define ox_long_a(a) ((uint64_t)*(a) + (ox_longs){0})
#define ox_long_w(w) OX_LOAD(ox_longs, w)
#define ox_long_add ox_plain_add

#define ox_double_a(a) (*(a) - (ox_doubles){0})
#define ox_double_w(w) OX_LOAD(ox_doubles, w)
#ifndef OX_OWN_DOUBLE_ADD
#define ox_double_add ox_plain_add
#endif
#endif

/* brain and half: a float by a bfloat16, or by a finite float16. */
typedef uint16_t ox_lane_halves OX_VECTOR(2 * OX_LANES);

OX_SCALAR ox_floats ox_as_floats(ox_words bits) {
    ox_floats result;
    memcpy(&result, &bits, sizeof result);
    return result;
}

#define ox_brain_a ox_float_a
#ifndef OX_OWN_BRAIN_W
#define ox_brain_w(w) ox_as_floats(OX_CONVERT(OX_LOAD(ox_lane_halves, w), ox_words) << 16)
#endif
#define ox_brain_add ox_add_product

#define ox_half_a ox_float_a
#define ox_half_add ox_add_product

#ifndef OX_OWN_HALF_W
OX_SCALAR ox_floats ox_half_w(const uint16_t *w) {
    const ox_words bits = OX_CONVERT(OX_LOAD(ox_lane_halves, w), ox_words);
    const ox_floats normal = ox_as_floats(((bits & 0x7fff) << 13) + (112u << 23));
    /* A subnormal number has no leading one; taking that away gives the smaller size. */
    const ox_floats negated = ox_larger(-normal, 0x1p-14f - 2 * normal);
    return negated * ox_as_floats((bits & 0x8000) << 16 ^ 0xbf800000u);
}
#endif

#endif
