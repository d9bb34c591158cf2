// Panels of 16-bit weights: see kernels.h.
#include "cpu/simd/halves.h"
#include "base/half.h"
#include "cpu/simd/table.h"

#include <math.h>

// ---- Converting ----

// In the high half of each lane, rounded to nearest even.
INLINE Words round_to_bfloat16(Vector x) {
    Words bits = (Words)x, rounded = bits + 0x7FFF + (bits >> 16 & 1);
    return (Words)vector_select(x != x, vector_broadcast(NAN), (Vector)rounded) & 0xFFFF0000;
}

INLINE void store_pair(ElementType type, float *pair, int v, const Vector rows[2]) {
    if (type == SARD_BFLOAT16) {
        words_store(pair + v * LANES,
                    round_to_bfloat16(rows[0]) >> 16 | round_to_bfloat16(rows[1]));
        return;
    }
    UNROLLED
    for (int row = 0; row < 2; row++) {
        LaneHalves halves = vector_to_float16(rows[row]);
        memcpy((uint16_t *)pair + row * PANEL + v * LANES, &halves, sizeof halves);
    }
}

static void narrow(ElementType type, const float *panel, int64_t depth, float *pairs) {
    for (int64_t k = 0; k < depth; k += 2, panel += 2 * PANEL, pairs += PANEL)
        for (int v = 0; v < PANEL / LANES; v++) {
            Vector second = k + 1 < depth ? vector_load(panel + PANEL + v * LANES) : vector_zero();
            store_pair(type, pairs, v, (Vector[]){vector_load(panel + v * LANES), second});
        }
}

INLINE void widen_as(ElementType type, const float *pairs, int64_t depth, float *panel) {
    for (int64_t k = 0; k < depth; k += 2, panel += 2 * PANEL, pairs += PANEL) {
        UNROLLED
        for (int v = 0; v < PANEL / LANES; v++) {
            Vector first = load_half_row(type, pairs, 0, v),
                   second = load_half_row(type, pairs, 1, v);
            vector_store(panel + v * LANES, first);
            if (k + 1 < depth) vector_store(panel + PANEL + v * LANES, second);
        }
    }
}

static void widen(ElementType type, const float *pairs, int64_t depth, float *panel) {
    if (type == SARD_BFLOAT16) widen_as(SARD_BFLOAT16, pairs, depth, panel);
    else widen_as(SARD_FLOAT16, pairs, depth, panel);
}

static bool all_fit(ElementType type, const void *floats, int64_t count) {
    Mask differs = {0};
    FOR_EACH_VECTOR(count, {
        Vector x = load_lanes((const char *)floats + 4 * i, lanes);
        differs |=
            (Mask)x != (type == SARD_BFLOAT16 ? (Mask)x & -0x10000
                                              : (Mask)vector_from_float16(vector_to_float16(x)));
    });
    return !mask_any(differs);
}

INLINE void convert_vector(ElementType from, const char *source, ElementType to, char *target) {
    LaneHalves halves;
    if (to == SARD_FLOAT32) {
        memcpy(&halves, source, sizeof halves);
        vector_store(target, from == SARD_FLOAT16
                                 ? vector_from_float16(halves)
                                 : (Vector)(__builtin_convertvector(halves, Words) << 16));
        return;
    }
    Vector x = vector_load(source);
    halves = to == SARD_FLOAT16 ? vector_to_float16(x)
                                : __builtin_convertvector(round_to_bfloat16(x) >> 16, LaneHalves);
    memcpy(target, &halves, sizeof halves);
}

static void convert(ElementType from, const void *source, ElementType to, void *target,
                    int64_t count) {
    const char *next = source;
    char *result = target;
    const int from_size = from == SARD_FLOAT32 ? 4 : 2, to_size = 6 - from_size;
    for (; (HAS_FLOAT16 || to != SARD_FLOAT16) && count >= LANES;
         count -= LANES, next += LANES * from_size, result += LANES * to_size)
        convert_vector(from, next, to, result);
    halves_convert(from, next, to, result, (size_t)count);
}

// ---- One row by some panels ----

enum { VECTORS = PANEL / LANES, PANELS_AT_ONCE = LANES > 4 ? 4 : 2 };

INLINE void multiply_panels(ElementType type, const GemmBlock *block, int64_t column, int panels) {
    const int64_t depth = block->depth, stride = block->panel_stride;
    const float *pair = block->panels + column / PANEL * stride;
    Vector totals[PANELS_AT_ONCE][VECTORS] = {0};
    for (int64_t k = 0; k < depth;) {
        Vector sums[PANELS_AT_ONCE][VECTORS] = {0};
        for (int64_t end = minimum(k + DEPTH_PIECE, depth); k < end; k += 2, pair += PANEL) {
            float first = block->left[k], second = k + 1 < depth ? block->left[k + 1] : 0;
            FOR_EACH_IN_TILE (panels, VECTORS) {
                if (v == 0) __builtin_prefetch(pair + (r + panels) * stride, 0, 2);
                const float *own = pair + r * stride;
                sums[r][v] = vector_accumulate(sums[r][v], first, load_half_row(type, own, 0, v));
                sums[r][v] = vector_accumulate(sums[r][v], second, load_half_row(type, own, 1, v));
            }
        }
        FOR_EACH_IN_TILE (panels, VECTORS) totals[r][v] += sums[r][v];
    }
    memcpy(block->output + column, totals,
           (size_t)minimum(block->columns - column, panels * PANEL) * sizeof(float));
}

INLINE void multiply_as(ElementType type, const GemmBlock *block) {
    int64_t column = 0;
    for (; column + (PANELS_AT_ONCE - 1) * PANEL < block->columns; column += PANELS_AT_ONCE * PANEL)
        multiply_panels(type, block, column, PANELS_AT_ONCE);
    for (; column < block->columns; column += PANEL) multiply_panels(type, block, column, 1);
}

static void multiply_row(ElementType type, const GemmBlock *block) {
    if (type == SARD_BFLOAT16) multiply_as(SARD_BFLOAT16, block);
    else multiply_as(SARD_FLOAT16, block);
}

const HalfKernels FOR_THIS_SET(halves) = {narrow, widen, all_fit, convert, multiply_row};
