// Element-wise functions on 64-bit integers, and conversions to and from them. These are plain
// loops, which the compiler vectorises. A bool is a float here too.
#include "cpu/simd/table.h"

#define LOOP(name, X, Y, Result, expression)                                              \
    static void name(const void *const *operands, void *output, int64_t count) {          \
        const X *xs = operands[0];                                                        \
        const Y *ys = operands[1], *zs = operands[2];                                     \
        (void)ys, (void)zs;                                                               \
        for (int64_t i = 0; i < count; i++) ((Result *)output)[i] = (Result)(expression); \
    }

// Unsigned arithmetic wraps around, and gives signed integers the right bits too.
// clang-format off
#define EACH_FUNCTION(X)                                                                           \
    X(IDENTITY, int64_t, int64_t, xs[i])                                                           \
    X(NEG, uint64_t, uint64_t, -xs[i])                                                             \
    X(ABS, int64_t, uint64_t, xs[i] < 0 ? -(uint64_t)xs[i] : (uint64_t)xs[i])                      \
    X(ADD, uint64_t, uint64_t, xs[i] + ys[i])                                                      \
    X(SUB, uint64_t, uint64_t, xs[i] - ys[i])                                                      \
    X(MUL, uint64_t, uint64_t, xs[i] * ys[i])                                                      \
    X(MIN, int64_t, int64_t, minimum(xs[i], ys[i]))                                                \
    X(MAX, int64_t, int64_t, maximum(xs[i], ys[i]))                                                \
    X(EQUAL, int64_t, float, xs[i] == ys[i])                                                       \
    X(LESS, int64_t, float, xs[i] < ys[i])                                                         \
    X(LESS_OR_EQUAL, int64_t, float, xs[i] <= ys[i])                                               \
    X(GREATER, int64_t, float, xs[i] > ys[i])                                                      \
    X(GREATER_OR_EQUAL, int64_t, float, xs[i] >= ys[i])
// clang-format on

#define DEFINE_LOOP(NAME, Operand, Result, expression) \
    LOOP(integer_##NAME, Operand, Operand, Result, expression)
#define LIST_LOOP(NAME, Operand, Result, expression) [FUNCTION_##NAME] = integer_##NAME,

// As elements_convert does it.
INLINE int64_t truncate(float x) {
    int64_t inside = (int64_t)(x > -0x1p63f && x < 0x1p63f ? x : 0);
    return x >= 0x1p63f ? INT64_MAX : x <= -0x1p63f ? INT64_MIN : inside;
}

INLINE int64_t choose(float condition, int64_t yes, int64_t no) {
    return condition != 0 ? yes : no;
}

EACH_FUNCTION(DEFINE_LOOP)
LOOP(where, float, int64_t, int64_t, choose(xs[i], ys[i], zs[i]))
LOOP(large_to_float, int64_t, int64_t, float, xs[i])
LOOP(small_to_float, int64_t, int64_t, float, (int32_t)xs[i])
LOOP(to_truth, int64_t, int64_t, float, xs[i] != 0)
LOOP(from_float, float, float, int64_t, truncate(xs[i]))
LOOP(load_flags, uint8_t, uint8_t, float, xs[i] != 0)
LOOP(store_flags, float, float, uint8_t, xs[i] != 0)

// Few processors convert 64-bit integers in vectors, and few integers need them.
static void to_float(const void *const *operands, void *output, int64_t count) {
    const uint64_t *xs = operands[0];
    uint64_t bits = 0;
    for (int64_t i = 0; i < count; i++) bits |= xs[i] + (1u << 31);
    (bits >> 32 ? large_to_float : small_to_float)(operands, output, count);
}

const IntegerKernels FOR_THIS_SET(integers) = {{EACH_FUNCTION(LIST_LOOP)[FUNCTION_WHERE] = where},
                                               to_float,
                                               to_truth,
                                               from_float,
                                               load_flags,
                                               store_flags};
