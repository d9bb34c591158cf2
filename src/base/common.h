// Small macros and arithmetic that every layer uses.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#ifdef __MINGW32__ // There, "printf" means Microsoft's old dialect.
#define PRINTF_LIKE(index) __attribute__((format(gnu_printf, index, (index) + 1)))
#else
#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))
#endif

enum { CACHE_LINE = 64 };

static inline int64_t minimum(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t maximum(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t clamp(int64_t value, int64_t low, int64_t high) {
    return minimum(maximum(value, low), high);
}

// For a count that is not negative and a positive step.
static inline int64_t divide_up(int64_t count, int64_t step) {
    return count / step + (count % step != 0);
}
static inline int64_t round_up(int64_t count, int64_t step) {
    return divide_up(count, step) * step;
}

// Rounds towards minus infinity, unlike C's division. The divisor is positive.
static inline int64_t divide_down(int64_t value, int64_t divisor) {
    return value / divisor - (value % divisor < 0);
}

static inline uint64_t hash_mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15u;
    return hash ^ (hash >> 29);
}
