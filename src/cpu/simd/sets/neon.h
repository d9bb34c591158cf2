// NEON on Arm64, and its variants with dot products of bytes. See vec.h.
#pragma once

#define LANES 4
#define VECTOR_REGISTERS 32
#define TILE_ROWS 6
#define TILE_VECTORS 4

#include "cpu/simd/sets/four_lanes.h"

#include <arm_neon.h>

#define KEEP_IN_REGISTER(words) __asm__("" : "+w"(words))

INLINE Vector vector_fma(Vector a, Vector b, Vector c) { return vfmaq_f32(c, a, b); }
INLINE Vector vector_sqrt(Vector a) { return vsqrtq_f32(a); }

// The instructions for these would pass on a NaN from either side.
INLINE Vector vector_min(Vector a, Vector b) { return vector_select(a < b, a, b); }
INLINE Vector vector_max(Vector a, Vector b) { return vector_select(a > b, a, b); }

// By one lane of a register, since on many cores a broadcast takes a product's place.
#define HAS_ACCUMULATE
INLINE Vector vector_accumulate(Vector sum, float a, Vector b) {
    __asm__("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sum) : "w"(b), "w"(a));
    return sum;
}

#define HAS_FLOAT16 true
INLINE Vector vector_from_float16(LaneHalves halves) { return vcvt_f32_f16((float16x4_t)halves); }
INLINE LaneHalves vector_to_float16(Vector x) { return (LaneHalves)vcvt_f16_f32(x); }

// ---- Integers ----

// In a table look-up, an index beyond the table gives zero.
INLINE Words words_from_bytes(LaneBytes bytes) {
    Words spread = {0xFFFFFF00, 0xFFFFFF01, 0xFFFFFF02, 0xFFFFFF03};
    return (Words)vqtbl1q_u8((uint8x16_t)vdupq_n_u32((uint32_t)bytes), (uint8x16_t)spread);
}

INLINE LaneBytes bytes_from_words(Words a) {
    return (LaneBytes)((uint32x2_t)vqtbl1_u8((uint8x16_t)a, vcreate_u8(0x0C080400)))[0];
}

INLINE Words words_round(Vector a) { return (Words)vcvtnq_s32_f32(a); }

// Every product that the kernels ask for fits a short.
INLINE Words dot_shorts(Words a, Words b) {
    return (Words)vpaddlq_s16((int16x8_t)((UnsignedShorts)a * (UnsignedShorts)b));
}

// Additions to sums are written as instructions, since GCC 12 spills around their intrinsics.
#define HAS_ADD_SHORTS
INLINE Words add_shorts(Words sums, Shorts shorts) {
    __asm__("sadalp %0.4s, %1.8h" : "+w"(sums) : "w"(shorts));
    return sums;
}

INLINE Shorts even_products(Words u, Words s) {
    return (Shorts)(u & 0x00FF00FF) * ((Shorts)((UnsignedShorts)s << 8) >> 8);
}
INLINE Shorts odd_products(Words u, Words s) {
    return (Shorts)((UnsignedShorts)u >> 8) * ((Shorts)s >> 8);
}
INLINE Shorts dot_byte_pairs(Words u, Words s) { return even_products(u, s) + odd_products(u, s); }

#define HAS_LOOK_UP
INLINE Words look_up_bytes(const uint8_t *table, Words bytes) {
    uint8x16_t found = {0};
    UNROLLED
    for (int i = 0; i < 256; i += 64)
        found = vqtbx4q_u8(found, vld1q_u8_x4(table + i), (uint8x16_t)bytes - (uint8_t)i);
    return (Words)found;
}

// Four bytes in the first lane, straight from memory.
INLINE uint8x8_t load_quad(const void *source) {
    float quad;
    memcpy(&quad, source, sizeof quad);
    return (uint8x8_t)(float32x2_t){quad, 0};
}

#if defined(__ARM_FEATURE_MATMUL_INT8) // ----------------------------------------------------------

#define HAS_DOT_BYTES true
INLINE Words dot_bytes(Words sums, Words u, Words s, bool narrow) {
    (void)narrow;
    __asm__("usdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(u), "w"(s));
    return sums;
}

#define HAS_DOT_QUAD
#define QUAD_OFFSET 0
INLINE Words dot_quad(Words sums, const void *quad, Words s, bool narrow) {
    (void)narrow;
    __asm__("sudot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums) : "w"(s), "w"(load_quad(quad)));
    return sums;
}

#elif defined(__ARM_FEATURE_DOTPROD) // Which multiplies only bytes of one kind. -------------------

#define HAS_DOT_SMALL_BYTES
INLINE Words dot_small_bytes(Words sums, Words u, Words s) {
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(u), "w"(s));
    return sums;
}

// Read as signed, the top bit stands for -128.
#define HAS_DOT_BYTES true
INLINE Words dot_bytes(Words sums, Words u, Words s, bool narrow) {
    (void)narrow;
    return dot_small_bytes(sums, u ^ 0x80808080, s) -
           dot_small_bytes((Words){0}, (Words){0} + 0x80808080, s);
}

#define HAS_DOT_QUAD
#define QUAD_OFFSET 128
INLINE Words dot_quad(Words sums, const void *quad, Words s, bool narrow) {
    (void)narrow;
    __asm__("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums) : "w"(s), "w"(load_quad(quad) ^ 128));
    return sums;
}

#else // -------------------------------------------------------------------------------------------

#define HAS_DOT_BYTES false
INLINE Words dot_bytes(Words sums, Words u, Words s, bool narrow) {
    KEEP_IN_REGISTER(u);
    if (narrow) return add_shorts(sums, dot_byte_pairs(u, s));
    return add_shorts(add_shorts(sums, even_products(u, s)), odd_products(u, s));
}

#endif // ------------------------------------------------------------------------------------------
