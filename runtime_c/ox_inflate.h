/* Prefix codes, and DEFLATE (RFC 1951) in its zlib wrapper (RFC 1950). */
#ifndef OX_INFLATE_H
#define OX_INFLATE_H

#include "ox_run.h"

/* A canonical code: how many words have each length, and the symbols in the words' order. */
typedef struct ox_prefix_code {
    uint16_t counts[17], symbols[320];
} ox_prefix_code;

/* Reads one symbol, or gives -1. `counts` must not sum to more than `symbols` holds. */
OX_KERNEL int ox_read_symbol(const ox_prefix_code *code, int (*bit)(void *), void *source) {
    for (int length = 1, rank = 0, shorter = 0; length <= 16; length++) {
        rank = 2 * rank + bit(source);
        if (rank < code->counts[length]) return code->symbols[shorter + rank];
        rank -= code->counts[length], shorter += code->counts[length];
    }
    return -1;
}

typedef struct ox_deflated {
    const uint8_t *data;
    int64_t position, end; /* in bits; zeros follow the end */
} ox_deflated;

static inline int ox_deflated_bit(void *source) {
    ox_deflated *const in = (ox_deflated *)source;
    const int64_t at = in->position++;
    return at < in->end ? in->data[at >> 3] >> (at & 7) & 1 : 0;
}

OX_KERNEL int ox_deflated_bits(ox_deflated *in, int count) {
    int value = 0;
    for (int k = 0; k < count; k++) value |= ox_deflated_bit(in) << k;
    return value;
}

OX_KERNEL void ox_code_of_lengths(ox_prefix_code *code, const uint8_t *lengths, int count) {
    memset(code->counts, 0, sizeof code->counts);
    for (int length = 1, placed = 0; length < 16; length++) {
        for (int k = 0; k < count; k++) {
            if (lengths[k] == length) code->symbols[placed++] = (uint16_t)k, code->counts[length]++;
        }
    }
}

/* The codes of a block, which are fixed or follow in the stream. Gives whether they are valid. */
static inline int ox_block_codes(ox_deflated *in, int is_fixed, ox_prefix_code *literals,
                                 ox_prefix_code *distances) {
    static const uint8_t order[19] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
    uint8_t lengths[320] = {0};
    const int first = is_fixed ? 288 : 257 + ox_deflated_bits(in, 5);
    const int total = first + (is_fixed ? 30 : 1 + ox_deflated_bits(in, 5));
    if (is_fixed) {
        for (int k = 0; k < total; k++) {
            lengths[k] = k < 144 ? 8 : k < 256 ? 9 : k < 280 ? 7 : k < 288 ? 8 : 5;
        }
    } else {
        const int listed = 4 + ox_deflated_bits(in, 4);
        for (int k = 0; k < listed; k++) lengths[order[k]] = (uint8_t)ox_deflated_bits(in, 3);
        ox_code_of_lengths(literals, lengths, 19);
        for (int k = 0, run; k < total; k += run) {
            const int symbol = ox_read_symbol(literals, ox_deflated_bit, in);
            run = symbol < 16 ? 1 : symbol < 18 ? 3 + ox_deflated_bits(in, symbol - 14)
                                                : 11 + ox_deflated_bits(in, 7);
            if (symbol < 0 || k + run > total || (symbol == 16 && !k)) return 0;
            memset(lengths + k, symbol < 16 ? symbol : symbol == 16 ? lengths[k - 1] : 0, (size_t)run);
        }
    }
    ox_code_of_lengths(literals, lengths, first);
    ox_code_of_lengths(distances, lengths + first, total - first);
    return 1;
}

/* Lengths and distances come in groups of `group` symbols, each with one more extra bit. */
static inline int ox_deflated_size(ox_deflated *in, int symbol, int group) {
    const int extra = symbol / group - 1;
    return extra < 1 ? symbol : ((group + symbol % group) << extra) + ox_deflated_bits(in, extra);
}

static inline int64_t ox_adler(const uint8_t *bytes, int64_t size) {
    int64_t sum = 1, sums = 0;
    for (int64_t k = 0; k < size; k++) {
        sum += bytes[k], sums += sum;
        if (k % 65536 == 0) sum %= 65521, sums %= 65521;
    }
    return sums % 65521 << 16 | sum % 65521;
}

/* Whether the stream holds exactly `size` bytes, with the right checksum. */
static inline int ox_inflate(const uint8_t *data, int64_t bytes, uint8_t *out, int64_t size) {
    ox_deflated in = {data, 16, 8 * bytes};
    ox_prefix_code literals, distances;
    int64_t done = 0, checksum = 0;
    if (bytes < 6 || (data[0] & 15) != 8) return 0;
    for (int is_last = 0; !is_last;) {
        const int header = ox_deflated_bits(&in, 3), kind = header >> 1;
        is_last = header & 1;
        if (kind == 0) {
            int length;
            in.position += -in.position & 7;
            length = ox_deflated_bits(&in, 16);
            if (ox_deflated_bits(&in, 16) != (length ^ 0xFFFF) || length > size - done) return 0;
            if (in.position + 8 * length > in.end) return 0;
            ox_copy(out, done, data + in.position / 8, length);
            done += length, in.position += 8 * length;
            continue;
        }
        if (kind == 3 || !ox_block_codes(&in, kind == 1, &literals, &distances)) return 0;
        for (int symbol; (symbol = ox_read_symbol(&literals, ox_deflated_bit, &in)) != 256;) {
            int length, distance;
            if (symbol < 0 || symbol > 285 || done == size || in.position > in.end) return 0;
            if (symbol < 256) {
                out[done++] = (uint8_t)symbol;
                continue;
            }
            length = symbol == 285 ? 258 : 3 + ox_deflated_size(&in, symbol - 257, 4);
            if ((symbol = ox_read_symbol(&distances, ox_deflated_bit, &in)) < 0) return 0;
            distance = 1 + ox_deflated_size(&in, symbol, 2);
            if (distance > done || length > size - done) return 0;
            for (; length; length--, done++) out[done] = out[done - distance];
        }
    }
    in.position += -in.position & 7;
    for (int k = 0; k < 4; k++) checksum = checksum << 8 | ox_deflated_bits(&in, 8);
    return done == size && checksum == ox_adler(out, size);
}

#endif
