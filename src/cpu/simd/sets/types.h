// The vector types, for a set that has defined LANES.
#pragma once

#include "base/common.h"

#include <string.h>

typedef float Vector __attribute__((vector_size(4 * LANES)));
typedef int32_t Mask __attribute__((vector_size(4 * LANES))); // Also a vector of integers.

// Words wrap around, unlike a Mask. Each may also hold four bytes or two shorts.
typedef uint32_t Words __attribute__((vector_size(4 * LANES)));
typedef int16_t Shorts __attribute__((vector_size(4 * LANES)));
typedef uint16_t UnsignedShorts __attribute__((vector_size(4 * LANES)));
typedef uint8_t Bytes __attribute__((vector_size(4 * LANES)));
typedef uint16_t LaneHalves __attribute__((vector_size(2 * LANES)));
typedef uint8_t LaneBytes __attribute__((vector_size(LANES)));

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

// Not memcpy, which for sixteen bytes GCC turns into a move through two integer registers.
typedef float LooseVector __attribute__((vector_size(4 * LANES), aligned(1), may_alias));

INLINE Vector vector_load(const void *source) { return *(const LooseVector *)source; }
INLINE void vector_store(void *target, Vector vector) { *(LooseVector *)target = vector; }
