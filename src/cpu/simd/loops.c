// Element-wise functions of bools, integers and doubles, and casts. These are plain loops, which
// the compiler vectorises.
#include "cpu/simd/table.h"

#define LOOP(name, X, Y, Result, expression)                                              \
    static void name(const void *const *operands, void *restrict output, int64_t count) { \
        const X *xs = operands[0];                                                        \
        const Y *ys = operands[1], *zs = operands[2];                                     \
        for (int64_t i = 0; i < count; i++) {                                             \
            X x = xs[i];                                                                  \
            Y y = ys[i], z = zs[i];                                                       \
            (void)y, (void)z;                                                             \
            ((Result *)output)[i] = (Result)(expression);                                 \
        }                                                                                 \
    }

// ---- Functions ----

// The processor traps on the lowest integer over -1, so that divisor never reaches it.
#define REST(x, y) (y == -1 ? 0 : x % y)

// clang-format off
#define COMPARISONS(X, T)                 \
    X(T, EQUAL, uint8_t, x == y)          \
    X(T, LESS, uint8_t, x < y)            \
    X(T, LESS_OR_EQUAL, uint8_t, x <= y)  \
    X(T, GREATER, uint8_t, x > y)         \
    X(T, GREATER_OR_EQUAL, uint8_t, x >= y)

// Any byte but zero is true.
#define BOOL_FUNCTIONS(X, T)     \
    X(T, NOT, T, !x)             \
    X(T, AND, T, !!x & !!y)      \
    X(T, OR, T, (x | y) != 0)    \
    X(T, XOR, T, !x != !y)       \
    X(T, EQUAL, T, !x == !y)

// Unsigned arithmetic wraps around, and gives signed integers the right bits too.
#define INTEGER_FUNCTIONS(X, T)                                                               \
    X(T, NEG, T, -(u##T)x)                                                                    \
    X(T, ABS, T, x < 0 ? -(u##T)x : (u##T)x)                                                  \
    X(T, SIGN, T, (x > 0) - (x < 0))                                                          \
    X(T, BITWISE_NOT, T, ~x)                                                                  \
    X(T, ADD, T, (u##T)x + (u##T)y)                                                           \
    X(T, SUB, T, (u##T)x - (u##T)y)                                                           \
    X(T, MUL, T, (u##T)x * (u##T)y)                                                           \
    X(T, DIV, T, y == -1 ? -(u##T)x : (u##T)(x / y))                                          \
    X(T, FMOD, T, REST(x, y))                                                                 \
    X(T, MOD, T, REST(x, y) + (REST(x, y) != 0 && (x ^ y) < 0 ? y : 0))                       \
    X(T, MIN, T, x < y ? x : y)                                                               \
    X(T, MAX, T, x > y ? x : y)                                                               \
    X(T, BITWISE_AND, T, x & y)                                                               \
    X(T, BITWISE_OR, T, x | y)                                                                \
    X(T, BITWISE_XOR, T, x ^ y)                                                               \
    X(T, SHIFT_LEFT, T, (u##T)y < 8 * sizeof x ? (u##T)x << y : 0)                            \
    X(T, SHIFT_RIGHT, T, x >> ((u##T)y < 8 * sizeof x ? y : 8 * (T)sizeof x - 1))             \
    COMPARISONS(X, T)

// The rest are in map.c.
#define FLOAT_FUNCTIONS(X, T)      \
    X(T, IS_NAN, uint8_t, x != x)  \
    COMPARISONS(X, T)

#define DOUBLE_FUNCTIONS(X, T)                \
    X(T, NEG, T, -x)                          \
    X(T, ABS, T, __builtin_fabs(x))           \
    X(T, SQRT, T, __builtin_sqrt(x))          \
    X(T, RELU, T, x < 0 ? 0 : x)              \
    X(T, ADD, T, x + y)                       \
    X(T, SUB, T, x - y)                       \
    X(T, MUL, T, x * y)                       \
    X(T, DIV, T, x / y)                       \
    X(T, MIN, T, ((x < y) | (x != x)) ? x : y)  \
    X(T, MAX, T, ((x > y) | (x != x)) ? x : y)  \
    FLOAT_FUNCTIONS(X, T)
// clang-format on

#define DEFINE_LOOP(T, NAME, Result, expression) LOOP(NAME##_##T, T, T, Result, expression)
#define LIST_LOOP(T, NAME, Result, expression) [FUNCTION_##NAME] = NAME##_##T,
#define DEFINE_TABLE(T, FUNCTIONS)                                                               \
    FUNCTIONS(DEFINE_LOOP, T)                                                                    \
    LOOP(WHERE_##T, uint8_t, T, T, x ? y : z)                                                    \
    static const Loop functions_##T[FUNCTION_COUNT] = {FUNCTIONS(LIST_LOOP, T)[FUNCTION_WHERE] = \
                                                           WHERE_##T};

DEFINE_TABLE(uint8_t, BOOL_FUNCTIONS)
DEFINE_TABLE(int32_t, INTEGER_FUNCTIONS)
DEFINE_TABLE(int64_t, INTEGER_FUNCTIONS)
DEFINE_TABLE(float, FLOAT_FUNCTIONS)
DEFINE_TABLE(double, DOUBLE_FUNCTIONS)

// ---- Casts ----

// clang-format off
#define PLAIN_CASTS(X)                           \
    X(BOOL, INT32, uint8_t, int32_t, x != 0)     \
    X(BOOL, INT64, uint8_t, int64_t, x != 0)     \
    X(BOOL, FLOAT32, uint8_t, float, x != 0)     \
    X(BOOL, FLOAT64, uint8_t, double, x != 0)    \
    X(UINT8, INT32, uint8_t, int32_t, x)         \
    X(INT8, INT32, uint8_t, int32_t, (x ^ 128) - 128) \
    X(UINT16, INT32, uint16_t, int32_t, x)       \
    X(INT16, INT32, int16_t, int32_t, x)         \
    X(INT32, BOOL, int32_t, uint8_t, x != 0)     \
    X(INT32, UINT8, int32_t, uint8_t, x)         \
    X(INT32, UINT16, int32_t, uint16_t, x)       \
    X(INT32, INT64, int32_t, int64_t, x)         \
    X(INT32, FLOAT32, int32_t, float, x)         \
    X(INT32, FLOAT64, int32_t, double, x)        \
    X(INT64, BOOL, int64_t, uint8_t, x != 0)     \
    X(INT64, INT32, int64_t, uint32_t, x)        \
    X(FLOAT32, BOOL, float, uint8_t, x != 0)     \
    X(FLOAT32, FLOAT64, float, double, x)        \
    X(FLOAT64, BOOL, double, uint8_t, x != 0)    \
    X(FLOAT64, FLOAT32, double, float, x)

// Processors convert only 32-bit integers in vectors, and few numbers need more.
#define CASTS_OF_SMALL_NUMBERS(X)                                      \
    X(INT64, FLOAT32, int64_t, float, ((uint64_t)x + (1u << 31)) >> 32)  \
    X(INT64, FLOAT64, int64_t, double, ((uint64_t)x + (1u << 31)) >> 32) \
    X(FLOAT32, INT32, float, int32_t, !(__builtin_fabsf(x) < 0x1p31f)) \
    X(FLOAT32, INT64, float, int64_t, !(__builtin_fabsf(x) < 0x1p31f)) \
    X(FLOAT64, INT32, double, int32_t, !(__builtin_fabs(x) < 0x1p31))  \
    X(FLOAT64, INT64, double, int64_t, !(__builtin_fabs(x) < 0x1p31))
// clang-format on

#define DEFINE_CAST(FROM, TO, From, To, expression) LOOP(FROM##_to_##TO, From, From, To, expression)
#define DEFINE_SMALL_CAST(FROM, TO, From, To, is_large)                                        \
    LOOP(small_##FROM##_to_##TO, From, From, To, (int32_t)x)                                   \
    static void FROM##_to_##TO(const void *const *operands, void *output, int64_t count) {     \
        uint32_t any = 0;                                                                      \
        for (int64_t i = 0; i < count; i++) {                                                  \
            From x = ((const From *)operands[0])[i];                                           \
            any |= (uint32_t)(is_large);                                                       \
        }                                                                                      \
        if (any) elements_convert(SARD_##FROM, operands[0], SARD_##TO, output, (size_t)count); \
        else small_##FROM##_to_##TO(operands, output, count);                                  \
    }
#define LIST_CAST(FROM, TO, From, To, expression) [SARD_##FROM][SARD_##TO] = FROM##_to_##TO,

PLAIN_CASTS(DEFINE_CAST)
CASTS_OF_SMALL_NUMBERS(DEFINE_SMALL_CAST)

const LoopKernels FOR_THIS_SET(loops) = {.functions = {[SARD_BOOL] = functions_uint8_t,
                                                       [SARD_INT32] = functions_int32_t,
                                                       [SARD_INT64] = functions_int64_t,
                                                       [SARD_FLOAT32] = functions_float,
                                                       [SARD_FLOAT64] = functions_double},
                                         .casts = {[SARD_INT32][SARD_INT8] = INT32_to_UINT8,
                                                   [SARD_INT32][SARD_INT16] = INT32_to_UINT16,
                                                   PLAIN_CASTS(LIST_CAST)
                                                       CASTS_OF_SMALL_NUMBERS(LIST_CAST)}};
