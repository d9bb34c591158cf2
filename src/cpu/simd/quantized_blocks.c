// Products with weights of 2, 4 or 8 bits. A lane is a column, so no sum runs across lanes, and the
// weights unfold in registers. The zero point leaves the inner loop:
//     sum(x (w - zero)) = sum(x w) - zero sum(x)
#include "cpu/simd/halves.h"
#include "cpu/simd/table.h"

#include <float.h>

enum {
    VECTORS = PANEL / LANES,
    HEIGHT = LANES == 16              ? 6
    : LANES * VECTOR_REGISTERS >= 128 ? 3
                                      : 1
};

// Weights are read once and from main memory, which takes about this many bytes to answer.
enum { FETCH_DISTANCE = 2048 };

// ---- Activations ----

// Shifting a word of weights by `bits` brings every (8 / bits)th of them into its bytes.
static void unfold_order(const int8_t *plain, int64_t count, int64_t bits, int8_t *ordered) {
    typedef int8_t Sixteen __attribute__((vector_size(16)));
    for (int64_t i = 0; i < count; i += 16) {
        Sixteen x;
        memcpy(&x, plain + i, sizeof x);
        if (bits == 4)
            x = __builtin_shufflevector(x, x, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15);
        if (bits == 2)
            x = __builtin_shufflevector(x, x, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
        memcpy(ordered + i, &x, sizeof x);
    }
}

static ActivationGroup quantize_group(const float *floats, int64_t size, int64_t bits,
                                      int8_t *ordered) {
    Vector highest = vector_zero(), sums = vector_zero(), faults = vector_zero();
    for (int64_t i = 0; i < size; i += LANES) {
        highest = vector_max(vector_abs(vector_load(floats + i)), highest);
        faults += vector_load(floats + i) * 0;
    }
    float largest = vector_highest(vector_max(highest, vector_broadcast(FLT_MIN * INT8_MAX)));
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

INLINE const float *scales_at(const BlockPanel *panel, int64_t block) {
    return panel->scales + (block >> (panel->scale_type != SARD_FLOAT32)) * PANEL;
}

INLINE void load_scales(const BlockPanel *panel, int64_t block, Vector scales[VECTORS]) {
    const float *row = scales_at(panel, block);
    UNROLLED
    for (int v = 0; v < VECTORS; v++)
        scales[v] = panel->scale_type == SARD_FLOAT32
                        ? vector_load(row + v * LANES)
                        : load_half_row(panel->scale_type, row, (int)(block & 1), v);
}

INLINE Vector field_of(Words words, int field, int bits) {
    return words_to_floats((words >> field * bits) & ((1u << bits) - 1));
}

// The sums of x w over one group. With fewer than eight bits they even fit in shorts.
INLINE void dot_group_bytes(const uint32_t *words, const char *left, int64_t stride, int size,
                            int rows, int bits, Vector dots[HEIGHT][VECTORS]) {
    bool in_shorts = !HAS_DOT_BYTES && bits < 8;
    Words sums[HEIGHT][VECTORS];
    FOR_EACH_IN_TILE (rows, VECTORS) sums[r][v] = (Words){0};
    UNROLLED
    for (int k = 0; k < size; k += QUAD) {
        const uint32_t *word = words + k * bits / 32 * PANEL;
        int shift = k / QUAD * bits % 8;
        if (shift == 0) __builtin_prefetch((const char *)word + FETCH_DISTANCE);
        FOR_EACH_IN_TILE (rows, VECTORS) {
            Words weights =
                (words_load(word + v * LANES) >> shift) & (((1u << bits) - 1) * 0x01010101u);
            Words x = words_broadcast_from(left + r * stride + k);
            sums[r][v] = in_shorts  ? add_byte_pairs(sums[r][v], weights, x)
                         : bits < 8 ? dot_small_bytes(sums[r][v], weights, x)
                                    : dot_bytes(sums[r][v], weights, x, false);
        }
    }
    FOR_EACH_IN_TILE (rows, VECTORS)
        dots[r][v] =
            words_to_floats(in_shorts ? add_shorts((Words){0}, (Shorts)sums[r][v]) : sums[r][v]);
}

INLINE void dot_group_floats(const uint32_t *words, const float *left, int64_t stride, int size,
                             int rows, int bits, Vector dots[HEIGHT][VECTORS]) {
    FOR_EACH_IN_TILE (rows, VECTORS) dots[r][v] = vector_zero();
    const int fields = 32 / bits;
    for (int k = 0; k < size; k += fields, words += PANEL) {
        __builtin_prefetch((const char *)words + FETCH_DISTANCE);
        Vector part[HEIGHT][VECTORS] = {0}; // One row alone would wait for each addition.
        UNROLLED
        for (int field = 0; field < fields; field++)
            FOR_EACH_IN_TILE (rows, VECTORS) {
                Vector *sum = rows == 1 ? &part[r][v] : &dots[r][v];
                *sum = vector_fma(field_of(words_load(words + v * LANES), field, bits),
                                  vector_broadcast(left[r * stride + k + field]), *sum);
            }
        if (rows == 1)
            FOR_EACH_IN_TILE (rows, VECTORS) dots[r][v] += part[r][v];
    }
}

typedef struct {
    const GroupedRows *left;
    const BlockColumns *parts;
    int64_t row;
} Tile;

// The activations of a tile's first row, from one group on.
typedef struct {
    const char *values;
    const ActivationGroup *groups;
    int64_t depth;
} Left;

INLINE void add_group(Left left, const BlockPanel *panel, int64_t group, int64_t block, int rows,
                      int bits, int size, bool are_bytes, Vector totals[HEIGHT][VECTORS]) {
    const uint32_t *words = panel->words + group * (size * bits / 32 * PANEL);
    __builtin_prefetch((const char *)scales_at(panel, block) + FETCH_DISTANCE / 4);
    Vector dots[HEIGHT][VECTORS], zeros[VECTORS], scales[VECTORS];
    if (are_bytes) dot_group_bytes(words, left.values, left.depth, size, rows, bits, dots);
    else dot_group_floats(words, (const float *)left.values, left.depth, size, rows, bits, dots);
    UNROLLED
    for (int v = 0; v < VECTORS; v++) zeros[v] = zeros_at(panel, block * PANEL + v * LANES, bits);
    load_scales(panel, block, scales);
    FOR_EACH_IN_TILE (rows, VECTORS) {
        const ActivationGroup *own = &left.groups[r * (left.depth / size)];
        Vector centred = zeros[v] * own->negated_sum;
        centred = are_bytes ? vector_fma(dots[r][v], vector_broadcast(own->scale), centred)
                            : dots[r][v] + centred;
        totals[r][v] = vector_fma(centred, scales[v], totals[r][v]);
    }
}

INLINE void store_totals(const BlockColumns *part, int64_t row, int rows,
                         Vector totals[HEIGHT][VECTORS]) {
    FOR_EACH_IN_TILE (rows, VECTORS) {
        int64_t lanes = minimum(part->columns - v * LANES, LANES);
        if (lanes <= 0) continue;
        if (part->bias) totals[r][v] += vector_load_tail(part->bias + v * LANES, lanes);
        vector_store_tail(part->output + (row + r) * part->output_stride + v * LANES, totals[r][v],
                          lanes);
    }
}

INLINE void multiply_tile(const Tile *tile, int rows, int parts, int bits, int size,
                          bool are_bytes) {
    const BlockPanel panels[2] = {tile->parts[0].panel, tile->parts[parts - 1].panel};
    const int64_t depth = tile->left->depth, width = are_bytes ? 1 : sizeof(float);
    const int groups_in_block_log =
        __builtin_ctzll((uint64_t)panels[0].block_size / (unsigned)size);
    Left left = {tile->left->values + tile->row * depth * width,
                 tile->left->groups + tile->row * (depth / size), depth};
    Vector totals[2][HEIGHT][VECTORS];
    FOR_EACH_IN_TILE (rows, VECTORS) totals[0][r][v] = totals[1][r][v] = vector_zero();
    for (int64_t i = 0; i < depth / size; i++, left.values += size * width, left.groups++) {
        UNROLLED
        for (int p = 0; p < parts; p++)
            add_group(left, &panels[p], i, i >> groups_in_block_log, rows, bits, size, are_bytes,
                      totals[p]);
    }
    UNROLLED for (int p = 0; p < parts; p++)
        store_totals(&tile->parts[p], tile->row, rows, totals[p]);
}

INLINE void multiply_while_fitting(Tile *tile, int rows, int bits, int size, bool are_bytes) {
    for (; tile->row + rows <= tile->left->rows; tile->row += rows)
        multiply_tile(tile, rows, 1, bits, size, are_bytes);
}

// The rare cases get fewer heights of tile, to keep the code small.
INLINE void multiply_rows(Tile *tile, int bits, bool are_bytes) {
    if (tile->left->group_size < MAX_GROUP) {
        multiply_while_fitting(tile, 1, bits, MAX_GROUP / 2, are_bytes);
        return;
    }
    if (HEIGHT > 3 && are_bytes && bits > 2)
        multiply_while_fitting(tile, HEIGHT, bits, MAX_GROUP, are_bytes);
    if (HEIGHT > 1 && bits > 2)
        multiply_while_fitting(tile, minimum(HEIGHT, 3), bits, MAX_GROUP, are_bytes);
    multiply_while_fitting(tile, 1, bits, MAX_GROUP, are_bytes);
}

INLINE void multiply_parts(const GroupedRows *left, const BlockColumns *parts, int count, int bits,
                           bool are_bytes) {
    if (left->rows == 1 && count == 2 && left->group_size == MAX_GROUP && are_bytes && bits > 2) {
        multiply_tile(&(Tile){left, parts, 0}, 1, 2, bits, MAX_GROUP, are_bytes);
        return;
    }
    for (int i = 0; i < count; i++) multiply_rows(&(Tile){left, parts + i, 0}, bits, are_bytes);
}

#define DEFINE_PRODUCT(name, bits, are_bytes)                                         \
    static void name(const GroupedRows *left, const BlockColumns *parts, int count) { \
        multiply_parts(left, parts, count, bits, are_bytes);                          \
    }

DEFINE_PRODUCT(floats_by_2, 2, false)
DEFINE_PRODUCT(floats_by_4, 4, false)
DEFINE_PRODUCT(floats_by_8, 8, false)
DEFINE_PRODUCT(bytes_by_2, 2, true)
DEFINE_PRODUCT(bytes_by_4, 4, true)
DEFINE_PRODUCT(bytes_by_8, 8, true)

static void multiply(const GroupedRows *rows, const BlockColumns *parts, int count) {
    static void (*const products[][2])(const GroupedRows *, const BlockColumns *, int) = {
        {floats_by_2, bytes_by_2}, {floats_by_4, bytes_by_4}, {floats_by_8, bytes_by_8}};
    products[rows->bits / 4][rows->are_bytes](rows, parts, count);
}

static void decode(const BlockPanel *panel, int64_t first, int64_t end, float *floats) {
    int bits = (int)panel->bits, fields = 32 / bits;
    for (int64_t block = first; block < end; block++) {
        Vector scales[VECTORS];
        load_scales(panel, block, scales);
        for (int64_t i = 0; i < PANEL; i += LANES) {
            Vector zeros = zeros_at(panel, block * PANEL + i, bits);
            const uint32_t *source = panel->words + block * panel->block_size / fields * PANEL + i;
            float *target = floats + (block - first) * panel->block_size * PANEL + i;
            for (int64_t k = 0; k < panel->block_size; k += fields, source += PANEL) {
                Words words = words_load(source);
                for (int field = 0; field < fields; field++, words >>= bits, target += PANEL)
                    vector_store(target, (field_of(words, 0, bits) - zeros) * scales[i / LANES]);
            }
        }
    }
}

const BlockKernels FOR_THIS_VARIANT(blocks) = {group, multiply, decode};
