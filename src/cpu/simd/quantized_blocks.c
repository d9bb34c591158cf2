// Products with weights of 2, 4 or 8 bits. A lane is a column, so no sum runs across lanes, and the
// weights unfold in registers. The zero point leaves the inner loop:
//     sum(x (w - zero)) = sum(x w) - zero sum(x)
#include "cpu/simd/integers.h"
#include "cpu/simd/table.h"

#include <float.h>

enum { VECTORS = PANEL / LANES, HEIGHT = LANES == 16 ? 6 : LANES == 8 ? 3 : 1 };

// Weights are read once and from main memory, which takes about this many bytes to answer.
enum { FETCH_DISTANCE = 4096 };

// ---- Activations ----

// Shifting a word of weights by `bits` brings every (8 / bits)th of them into its bytes.
static void unfold_order(const int8_t *plain, int64_t count, int64_t bits, int8_t *ordered) {
    int64_t planes = 8 / bits;
    for (int64_t first = 0; first < count; first += planes * QUAD)
        for (int64_t plane = 0; plane < planes; plane++)
            UNROLLED for (int k = 0; k < QUAD; k++) *ordered++ = plain[first + k * planes + plane];
}

static ActivationGroup quantize_group(const float *floats, int64_t size, int64_t bits,
                                      int8_t *ordered) {
    Vector highest = vector_zero(), sums = vector_zero(), faults = vector_zero();
    for (int64_t i = 0; i < size; i += LANES) {
        highest = vector_max(vector_abs(vector_load(floats + i)), highest);
        faults += vector_load(floats + i) * 0;
    }
    float largest = FLT_MIN * INT8_MAX;
    for (int i = 0; i < LANES; i++) largest = highest[i] > largest ? highest[i] : largest;
    int8_t plain[MAX_GROUP];
    for (int64_t i = 0; i < size; i += LANES) {
        Words rounded = words_round(vector_load(floats + i) * (INT8_MAX / largest));
        store_bytes(plain + i, rounded, LANES);
        sums += words_to_floats(rounded);
    }
    unfold_order(plain, size, bits, ordered);
    float scale = largest / INT8_MAX + vector_sum(faults); // NaN unless all are finite.
    return (ActivationGroup){scale, -vector_sum(sums) * scale};
}

static void group(const float *input, int64_t count, const GroupedRows *rows, int64_t row) {
    int64_t size = rows->group_size;
    ActivationGroup *groups = rows->groups + row * (rows->depth / size);
    for (int64_t first = 0; first < rows->depth; first += size, groups++) {
        float padded[MAX_GROUP];
        int64_t at = row * rows->depth + first;
        float *floats = rows->are_bytes ? padded : (float *)rows->values + at;
        Vector sums = vector_zero();
        for (int64_t i = 0; i < size; i += LANES) {
            int64_t lanes = clamp(count - first - i, 0, LANES);
            Vector x = lanes ? vector_load_tail(input + first + i, lanes) : vector_zero();
            vector_store(floats + i, x);
            sums += x;
        }
        *groups = rows->are_bytes
                      ? quantize_group(floats, size, rows->bits, (int8_t *)rows->values + at)
                      : (ActivationGroup){1, -vector_sum(sums)};
    }
}

// ---- Products ----

INLINE Vector zeros_at(const BlockPanel *panel, int64_t at, int64_t bits) {
    if (!panel->zeros) return vector_broadcast((float)(1 << (bits - 1)));
    if (panel->float_zeros) return vector_load((const float *)panel->zeros + at);
    return words_to_floats(load_bytes((const uint8_t *)panel->zeros + at, LANES));
}

INLINE Vector field_of(Words words, int field, int bits) {
    return words_to_floats((words >> field * bits) & ((1u << bits) - 1));
}

#define FOR_EACH_SUM(r, v) \
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < VECTORS; v++)

// The sums of x w over one group. With fewer than eight bits they even fit in shorts.
INLINE void dot_group_bytes(const uint32_t *words, const char *left, int64_t stride, int64_t size,
                            int rows, int bits, Vector dots[HEIGHT][VECTORS]) {
    bool in_shorts = !HAS_DOT_BYTES && bits < 8;
    Words sums[HEIGHT][VECTORS];
    FOR_EACH_SUM(r, v) sums[r][v] = (Words){0};
    for (const char *end = left + size; left < end; words += PANEL) {
        __builtin_prefetch((const char *)words + FETCH_DISTANCE);
        UNROLLED
        for (int shift = 0; shift < 8; shift += bits, left += QUAD) FOR_EACH_SUM(r, v) {
                Words weights =
                    (words_load(words + v * LANES) >> shift) & (((1u << bits) - 1) * 0x01010101u);
                Words x = words_broadcast_from(left + r * stride);
                if (in_shorts)
                    sums[r][v] = (Words)((Shorts)sums[r][v] + dot_byte_pairs(weights, x));
                else sums[r][v] = dot_bytes(sums[r][v], weights, x, false);
            }
    }
    FOR_EACH_SUM(r, v)
    dots[r][v] =
        words_to_floats(in_shorts ? add_shorts((Words){0}, (Shorts)sums[r][v]) : sums[r][v]);
}

INLINE void dot_group_floats(const uint32_t *words, const float *left, int64_t stride, int64_t size,
                             int rows, int bits, Vector dots[HEIGHT][VECTORS]) {
    FOR_EACH_SUM(r, v) dots[r][v] = vector_zero();
    for (const float *end = left + size; left < end; words += PANEL, left += 32 / bits) {
        __builtin_prefetch((const char *)words + FETCH_DISTANCE);
        UNROLLED
        for (int field = 0; field < 32 / bits; field++) FOR_EACH_SUM(r, v)
        dots[r][v] = vector_fma(field_of(words_load(words + v * LANES), field, bits),
                                vector_broadcast(left[r * stride + field]), dots[r][v]);
    }
}

typedef struct {
    const GroupedRows *left;
    const BlockPanel *panel;
    const float *bias;
    float *output;
    int64_t output_stride, columns, row;
} Tile;

INLINE void multiply_tile(const Tile *tile, int rows, int bits, bool are_bytes) {
    const BlockPanel *panel = tile->panel;
    const int64_t depth = tile->left->depth, size = tile->left->group_size,
                  group_count = depth / size;
    const ActivationGroup *groups = tile->left->groups + tile->row * group_count;
    const char *values = tile->left->values;
    const uint32_t *words = panel->words;
    Vector totals[HEIGHT][VECTORS], dots[HEIGHT][VECTORS];
    FOR_EACH_SUM(r, v) totals[r][v] = vector_zero();
    for (int64_t at = 0, k = tile->row * depth; at < panel->blocks * PANEL; at += PANEL) {
        __builtin_prefetch((const char *)(panel->scales + at) + FETCH_DISTANCE / 4);
        for (int64_t end = k + panel->block_size; k < end;
             k += size, groups++, words += size * bits / 32 * PANEL) {
            if (are_bytes) dot_group_bytes(words, values + k, depth, size, rows, bits, dots);
            else dot_group_floats(words, (const float *)values + k, depth, size, rows, bits, dots);
            FOR_EACH_SUM(r, v) {
                ActivationGroup group = groups[r * group_count];
                Vector centred =
                    vector_fma(dots[r][v], vector_broadcast(group.scale),
                               zeros_at(panel, at + v * LANES, bits) * group.negated_sum);
                totals[r][v] =
                    vector_fma(centred, vector_load(panel->scales + at + v * LANES), totals[r][v]);
            }
        }
    }
    FOR_EACH_SUM(r, v) {
        int64_t lanes = minimum(tile->columns - v * LANES, LANES);
        if (lanes <= 0) continue;
        if (tile->bias) totals[r][v] += vector_load_tail(tile->bias + v * LANES, lanes);
        vector_store_tail(tile->output + (tile->row + r) * tile->output_stride + v * LANES,
                          totals[r][v], lanes);
    }
}

INLINE void multiply_rows(Tile *tile, int bits, bool are_bytes) {
    int64_t rows = tile->left->rows;
    for (; HEIGHT > 3 && tile->row + HEIGHT <= rows; tile->row += HEIGHT)
        multiply_tile(tile, HEIGHT, bits, are_bytes);
    for (; HEIGHT >= 3 && tile->row + 3 <= rows; tile->row += 3)
        multiply_tile(tile, minimum(HEIGHT, 3), bits, are_bytes);
    for (; tile->row < rows; tile->row++) multiply_tile(tile, 1, bits, are_bytes);
}

#define DEFINE_PRODUCT(bits)                                                       \
    static void floats_by_##bits(Tile *tile) { multiply_rows(tile, bits, false); } \
    static void bytes_by_##bits(Tile *tile) { multiply_rows(tile, bits, true); }

DEFINE_PRODUCT(2)
DEFINE_PRODUCT(4)
DEFINE_PRODUCT(8)

static void multiply(const GroupedRows *rows, const BlockPanel *panel, const float *bias,
                     float *output, int64_t output_stride, int64_t columns) {
    static void (*const products[][2])(Tile *) = {
        {floats_by_2, bytes_by_2}, {floats_by_4, bytes_by_4}, {floats_by_8, bytes_by_8}};
    products[panel->bits / 4][rows->are_bytes](
        &(Tile){rows, panel, bias, output, output_stride, columns, 0});
}

static void decode(const BlockPanel *panel, float *floats) {
    int bits = (int)panel->bits, fields = 32 / bits;
    for (int64_t block = 0; block < panel->blocks; block++)
        for (int64_t i = 0; i < PANEL; i += LANES) {
            Vector zeros = zeros_at(panel, block * PANEL + i, bits);
            Vector scales = vector_load(panel->scales + block * PANEL + i);
            const uint32_t *source = panel->words + block * panel->block_size / fields * PANEL + i;
            float *target = floats + block * panel->block_size * PANEL + i;
            for (int64_t k = 0; k < panel->block_size; k += fields, source += PANEL) {
                Words words = words_load(source);
                for (int field = 0; field < fields; field++, words >>= bits, target += PANEL)
                    vector_store(target, (field_of(words, 0, bits) - zeros) * scales);
            }
        }
}

const BlockKernels FOR_THIS_VARIANT(blocks) = {group, multiply, decode};
