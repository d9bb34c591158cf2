// WebAssembly's SIMD, plain or relaxed. See vec.h.
//
// The engine chooses the registers, and on x86 it has fifteen to give.
#pragma once

#define LANES 4
#define VECTOR_REGISTERS 16
#define TILE_VECTORS 2
#ifdef __wasm_relaxed_simd__
#define TILE_ROWS 6
#else
#define TILE_ROWS 5 // The product takes a register too.
#endif

#include "cpu/simd/sets/four_lanes.h"

#include <wasm_simd128.h>

// The compiler moves each value that is used once to its use. That turns the steps of a tile into
// one long chain for each sum, whose operands then spill. A second use, which the engine drops,
// holds the value in its place.
#define KEEP_IN_REGISTER(vector) __asm__ volatile("" ::"r"(((Words)(vector))[0]))

INLINE Vector vector_fma(Vector a, Vector b, Vector c) {
#ifdef __wasm_relaxed_simd__
    return __builtin_wasm_relaxed_madd_f32x4(a, b, c);
#else
    return a * b + c;
#endif
}

#define HAS_ACCUMULATE
INLINE Vector vector_accumulate(Vector sum, float a, Vector b) {
    sum = vector_fma(vector_broadcast(a), b, sum);
    KEEP_IN_REGISTER(sum);
    return sum;
}

// The "pseudo" forms are one instruction on x86, where the others are eight.
INLINE Vector vector_min(Vector a, Vector b) { return __builtin_wasm_pmin_f32x4(b, a); }
INLINE Vector vector_max(Vector a, Vector b) { return __builtin_wasm_pmax_f32x4(b, a); }
INLINE Vector vector_sqrt(Vector a) { return __builtin_wasm_sqrt_f32x4(a); }

// ---- Integers ----

INLINE Words words_from_bytes(LaneBytes bytes) {
    return (Words)wasm_u32x4_extend_low_u16x8(
        wasm_u16x8_extend_low_u8x16(wasm_i32x4_splat((int32_t)bytes)));
}

INLINE LaneBytes bytes_from_words(Words a) {
    return (LaneBytes)wasm_i32x4_extract_lane(
        wasm_i8x16_swizzle((v128_t)a, wasm_i32x4_const_splat(0x0C080400)), 0);
}

INLINE Words words_round(Vector a) { return (Words)(a + 0x1.8p23f) - 0x4B400000; }

INLINE Words dot_shorts(Words a, Words b) {
    return (Words)wasm_i32x4_dot_i16x8((v128_t)a, (v128_t)b);
}

INLINE Shorts dot_byte_pairs(Words u, Words s) {
    Shorts even = (Shorts)(u & 0x00FF00FF) * ((Shorts)((UnsignedShorts)s << 8) >> 8);
    return even + (Shorts)((UnsignedShorts)u >> 8) * ((Shorts)s >> 8);
}

#ifdef __wasm_relaxed_simd__

// A relaxed product takes signed bytes and bytes of seven bits, which weights of fewer than eight
// are. Only they are added up as shorts here.
#define HAS_ADD_BYTE_PAIRS
INLINE Words add_byte_pairs(Words shorts, Words u, Words s) {
    shorts = (Words)((Shorts)shorts + (Shorts)wasm_i16x8_relaxed_dot_i8x16_i7x16(s, u));
    KEEP_IN_REGISTER(shorts);
    return shorts;
}

#endif

#define HAS_DOT_QUAD
#define QUAD_OFFSET 0
INLINE Words dot_quad(Words sums, const void *quad, Words s, bool narrow) {
    Words u = (Words)wasm_v128_load32_splat(quad);
#ifdef __wasm_relaxed_simd__
    if (narrow) sums = (Words)wasm_i32x4_relaxed_dot_i8x16_i7x16_add(s, u, sums);
#else
    narrow = false;
#endif
    if (!narrow) {
        sums += dot_shorts(u & 0x00FF00FF, (Words)((Shorts)((UnsignedShorts)s << 8) >> 8));
        KEEP_IN_REGISTER(sums);
        sums += dot_shorts((Words)((UnsignedShorts)u >> 8), (Words)((Shorts)s >> 8));
    }
    KEEP_IN_REGISTER(sums);
    return sums;
}

// What a relaxed product makes of an eighth bit is each engine's own choice, but a fixed one. On
// x86 the byte is unsigned, as the quad's are.
#define HAS_NARROW_PAYS
INLINE bool narrow_pays(void) {
#ifdef __wasm_relaxed_simd__
    return dot_quad((Words){0}, &(int32_t){-1}, (Words){0x40404040}, true)[0] == 4 * 255 * 64;
#else
    return false;
#endif
}
