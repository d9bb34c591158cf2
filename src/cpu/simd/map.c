// Element-wise functions over runs of floats.
#include "cpu/simd/functions.h"
#include "cpu/simd/table.h"

#include <float.h>
#include <math.h>

typedef Vector (*VectorFunction)(Vector x, Vector y, float alpha, float beta);

// The loop of a function that takes one instruction is unrolled, or it would cost more than that.
INLINE void map(VectorFunction function, Function name, const Formula *formula,
                const float *const *operands, float *output, int64_t count) {
    // An operand that the function lacks repeats the first, and the compiler drops its load.
    const float *x = operands[0], *y = operands[function_arity(name) > 1];
    float alpha = formula->alpha, beta = formula->beta;
    bool is_quick = name >= FUNCTION_ADD && name <= FUNCTION_MUL;
    for (; is_quick && count >= 4 * LANES; count -= 4 * LANES) {
        UNROLLED
        for (int v = 0; v < 4; v++, x += LANES, y += LANES, output += LANES)
            vector_store(output, function(vector_load(x), vector_load(y), alpha, beta));
    }
    FOR_EACH_VECTOR(count, {
        Vector result = function(load_lanes(x + i, lanes), load_lanes(y + i, lanes), alpha, beta);
        store_lanes(output + i, result, lanes);
    });
}

INLINE Vector truth(Mask mask) { return (Vector)((Mask)vector_broadcast(1) & mask); }

INLINE Vector each_lane(float (*function)(float), Vector x) {
    for (int i = 0; i < LANES; i++) x[i] = function(x[i]);
    return x;
}

INLINE Vector each_power(Vector x, Vector y) {
    for (int i = 0; i < LANES; i++) x[i] = powf(x[i], y[i]);
    return x;
}

INLINE Vector vector_log(Vector x) {
    if (!mask_any(~((x >= FLT_MIN) & (x <= FLT_MAX)))) return vector_log_normal(x, (Mask){0});
    Mask tiny = x < FLT_MIN;
    Vector result = vector_log_normal(vector_select(tiny, x * 0x1p23f, x), tiny & -23);
    Vector special = vector_select(x == 0, vector_broadcast(-INFINITY),
                                   vector_select(x < 0, vector_broadcast(NAN), x));
    return vector_select((x > 0) & (x <= FLT_MAX), result, special);
}

// A phase that has been summed over a waveform is large. The C library takes what is huge.
static Vector sine_of_any(Vector x, int quarters) {
    Mask quick = vector_abs(x) <= 0x1p26f;
    Vector result = vector_sine_large(vector_select(quick, x, vector_zero()), quarters);
    return !mask_any(~quick) ? result
                             : vector_select(quick, result, each_lane(quarters ? cosf : sinf, x));
}

// Each lane's own size chooses its method, so that no result depends on its neighbours.
INLINE Vector vector_sine(Vector x, int quarters) {
    Mask small = vector_abs(x) <= 4096;
    Vector result = vector_sine_small(vector_select(small, x, vector_zero()), quarters);
    return !mask_any(~small) ? result : vector_select(small, result, sine_of_any(x, quarters));
}

INLINE Vector negative_part(Vector x, Vector below) { return vector_select(x < 0, below, x); }

// e^x - 1, by the series where the subtraction would lose the digits.
INLINE Vector vector_expm1(Vector x) {
    Vector series = POLYNOMIAL(x, 1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1) * x;
    return vector_select(vector_abs(x) < 0.25f, series, vector_exp(x) - 1);
}

// clang-format off
#define EACH_FUNCTION(X)                                                                           \
    X(IDENTITY, x)                                                                                 \
    X(ABS, vector_abs(x))                                                                          \
    X(NEG, -x)                                                                                     \
    X(SIGN, vector_select(x != x, x, truth(x > 0) - truth(x < 0)))                                 \
    X(CEIL, vector_copy_sign(vector_round(x) + truth(vector_round(x) < x), x))                     \
    X(FLOOR, vector_round(x) - truth(vector_round(x) > x))                                         \
    X(ROUND, vector_round(x))                                                                      \
    X(RECIPROCAL, 1 / x)                                                                           \
    X(SQRT, vector_sqrt(x))                                                                        \
    X(EXP, vector_exp(x))                                                                          \
    X(EXPM1, vector_expm1(x))                                                                      \
    X(LOG, vector_log(x))                                                                          \
    X(ERF, vector_erf(x))                                                                          \
    X(SIN, vector_sine(x, 0))                                                                      \
    X(COS, vector_sine(x, 1))                                                                      \
    X(TAN, vector_sine(x, 0) / vector_sine(x, 1))                                                  \
    X(ASIN, vector_atan(x / vector_sqrt((1 - x) * (1 + x))))                                       \
    X(ACOS, 2 * vector_atan(vector_sqrt((1 - x) / (1 + x))))                                       \
    X(ATAN, vector_atan(x))                                                                        \
    X(TANH, vector_tanh(x))                                                                        \
    X(SIGMOID, vector_sigmoid(x))                                                                  \
    X(RELU, vector_max(vector_zero(), x))                                                          \
    X(CLAMP, vector_clamp(x, alpha, beta))                                                         \
    X(LEAKY_RELU, negative_part(x, alpha * x))                                                     \
    X(THRESHOLDED_RELU, vector_select(x > alpha, x, vector_zero()))                                \
    X(ELU, negative_part(x, alpha * vector_expm1(x)))                                              \
    X(SELU, beta * negative_part(x, alpha * vector_expm1(x)))                                      \
    X(SOFTPLUS, vector_softplus(x))                                                                \
    X(SOFTSIGN, x / (1 + vector_abs(x)))                                                           \
    X(HARD_SIGMOID, vector_clamp(alpha * x + beta, 0, 1))                                          \
    X(HARD_SWISH, x * vector_clamp(x * (1.f / 6) + 0.5f, 0, 1))                                    \
    X(SWISH, x * falling_sigmoid(-alpha * x))                                                      \
    X(MISH, vector_mish(x))                                                                        \
    X(GELU, vector_gelu(x))                                                                        \
    X(GELU_TANH, vector_gelu_tanh(x))                                                              \
    X(SWISH_SLOPE, vector_gated_slope(alpha * x, alpha * x))                                       \
    X(GELU_SLOPE, vector_gelu_slope(x))                                                            \
    X(GELU_TANH_SLOPE, vector_gelu_tanh_slope(x))                                                  \
    X(ADD, x + y)                                                                                  \
    X(SUB, x - y)                                                                                  \
    X(MUL, x * y)                                                                                  \
    X(DIV, x / y)                                                                                  \
    X(POW, each_power(x, y))                                                                  \
    X(MIN, vector_min_or_nan(x, y))                                                                \
    X(MAX, vector_max_or_nan(x, y))                                                                \
    X(PRELU, negative_part(x, x * y))
// clang-format on

#define DEFINE_KERNEL(NAME, expression)                                                         \
    INLINE Vector compute_##NAME(Vector x, Vector y, float alpha, float beta) {                 \
        (void)y, (void)alpha, (void)beta;                                                       \
        return expression;                                                                      \
    }                                                                                           \
    static void map_##NAME(const Formula *formula, const float *const *operands, float *output, \
                           int64_t count) {                                                     \
        map(compute_##NAME, FUNCTION_##NAME, formula, operands, output, count);                 \
    }
#define LIST_KERNEL(NAME, expression) [FUNCTION_##NAME] = map_##NAME,

EACH_FUNCTION(DEFINE_KERNEL)

static void fill(float value, float *output, int64_t count) {
    FOR_EACH_VECTOR(count, store_lanes(output + i, vector_broadcast(value), lanes));
}

const MapKernels FOR_THIS_SET(map) = {{EACH_FUNCTION(LIST_KERNEL)}, fill};
