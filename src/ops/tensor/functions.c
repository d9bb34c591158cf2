// What each element-wise function computes, in each of the three wide types.
#include "ops/tensor/functions.h"

#include <math.h>
#include <string.h>

// clang-format off
const char *const function_names[FUNCTION_COUNT + 1] = {
    "Identity", "Cast", "Abs", "Neg", "Sign", "Ceil", "Floor", "Round", "Reciprocal", "Sqrt", "Exp",
    "Expm1", "Log", "Log1p", "Erf", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh",
    "Tanh", "Asinh", "Acosh", "Atanh", "Sigmoid", "Relu", "Clamp", "LeakyRelu", "ThresholdedRelu",
    "Elu", "Celu", "Selu", "Softplus", "Softsign", "HardSigmoid", "HardSwish", "Swish", "Mish",
    "Gelu", "GeluTanh", "SwishSlope", "GeluSlope", "GeluTanhSlope", "Shrink", "ByteRound", "IsNaN",
    "IsInf", "Not", "BitwiseNot", "Add", "Sub", "Mul", "Div", "Mod", "Fmod", "Pow", "Min", "Max",
    "PRelu", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "And", "Or", "Xor",
    "BitwiseAnd", "BitwiseOr", "BitwiseXor", "ShiftLeft", "ShiftRight", "Where"};
// clang-format on

static double lesser(double x, double y) { return x < y || isnan(x) ? x : y; }
static double greater(double x, double y) { return x > y || isnan(x) ? x : y; }
static double bounded(double x, double low, double high) { return lesser(greater(x, low), high); }
static double sigmoid(double x) { return 1 / (1 + exp(-x)); }
static double softplus(double x) { return greater(x, 0) + log1p(exp(-fabs(x))); }

static double gelu_tanh(double x) {
    return 0.5 * x * (1 + tanh(M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x)));
}

// The derivative of x * sigmoid(u), where `rise` is x times the derivative of u.
static double gated_slope(double u, double rise) { return sigmoid(u) * (1 + rise * sigmoid(-u)); }

static double gelu_slope(double x) {
    return 0.5 * (erfc(-x * M_SQRT1_2) + M_2_SQRTPI * M_SQRT1_2 * x * exp(-0.5 * x * x));
}

static double gelu_tanh_slope(double x) {
    double linear = M_2_SQRTPI * M_SQRT2 * x, cubic = 0.044715 * linear * x * x;
    return gated_slope(linear + cubic, linear + 3 * cubic);
}

static double real_modulo(double x, double y) {
    double rest = fmod(x, y);
    if (rest == 0) return copysign(0, y);
    return (rest < 0) != (y < 0) ? rest + y : rest;
}

// The processor traps on the lowest integer over -1, so that divisor never reaches it.
static uint64_t quotient(int64_t x, int64_t y) {
    return y == -1 ? -(uint64_t)x : (uint64_t)(x / y);
}
static int64_t remainder_of(int64_t x, int64_t y) { return y == -1 ? 0 : x % y; }

static int64_t integer_modulo(int64_t x, int64_t y) {
    int64_t rest = remainder_of(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

static uint64_t natural_power(uint64_t base, uint64_t exponent) {
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}

// With a negative exponent the power is a fraction, which rounds to zero, unless the base is ±1.
static uint64_t integer_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    return natural_power((uint64_t)base, (uint64_t)exponent);
}

#define COMPARISONS(X)       \
    X(EQUAL, x == y)         \
    X(LESS, x < y)           \
    X(LESS_OR_EQUAL, x <= y) \
    X(GREATER, x > y)        \
    X(GREATER_OR_EQUAL, x >= y)

#define REAL_FUNCTIONS(X)                                                                     \
    X(ABS, fabs(x))                                                                           \
    X(NEG, -x)                                                                                \
    X(SIGN, isnan(x) ? x : (double)((x > 0) - (x < 0)))                                       \
    X(CEIL, ceil(x))                                                                          \
    X(FLOOR, floor(x))                                                                        \
    X(ROUND, nearbyint(x))                                                                    \
    X(RECIPROCAL, 1 / x)                                                                      \
    X(SQRT, sqrt(x))                                                                          \
    X(EXP, exp(x))                                                                            \
    X(EXPM1, expm1(x))                                                                        \
    X(LOG, log(x))                                                                            \
    X(LOG1P, log1p(x))                                                                        \
    X(ERF, erf(x))                                                                            \
    X(SIN, sin(x))                                                                            \
    X(COS, cos(x))                                                                            \
    X(TAN, tan(x))                                                                            \
    X(ASIN, asin(x))                                                                          \
    X(ACOS, acos(x))                                                                          \
    X(ATAN, atan(x))                                                                          \
    X(SINH, sinh(x))                                                                          \
    X(COSH, cosh(x))                                                                          \
    X(TANH, tanh(x))                                                                          \
    X(ASINH, asinh(x))                                                                        \
    X(ACOSH, acosh(x))                                                                        \
    X(ATANH, atanh(x))                                                                        \
    X(SIGMOID, sigmoid(x))                                                                    \
    X(RELU, greater(x, 0))                                                                    \
    X(CLAMP, bounded(x, alpha, beta))                                                         \
    X(LEAKY_RELU, x < 0 ? (alpha * x) : x)                                                    \
    X(THRESHOLDED_RELU, x > alpha ? x : 0)                                                    \
    X(ELU, x < 0 ? alpha * expm1(x) : x)                                                      \
    X(CELU, greater(x, 0) + lesser(alpha * expm1(x / alpha), 0))                              \
    X(SELU, (x > 0 ? x : alpha * expm1(x)) * beta)                                            \
    X(SOFTPLUS, softplus(x))                                                                  \
    X(SOFTSIGN, x / (1 + fabs(x)))                                                            \
    X(HARD_SIGMOID, bounded((alpha * x) + beta, 0, 1))                                        \
    X(HARD_SWISH, bounded(x / 6 + 0.5, 0, 1) * x)                                             \
    X(SWISH, sigmoid((alpha * x)) * x)                                                        \
    X(MISH, tanh(softplus(x)) * x)                                                            \
    X(GELU, 0.5 * x * erfc(-x * M_SQRT1_2))                                                   \
    X(GELU_TANH, gelu_tanh(x))                                                                \
    X(SWISH_SLOPE, gated_slope(alpha *x, alpha *x))                                           \
    X(GELU_SLOPE, gelu_slope(x))                                                              \
    X(GELU_TANH_SLOPE, gelu_tanh_slope(x))                                                    \
    X(SHRINK, x<-alpha ? x + beta : x> alpha ? x - beta : 0)                                  \
    X(BYTE_ROUND, fmin(fmax(nearbyintf((float)(x / alpha)), beta), beta + UINT8_MAX) * alpha) \
    X(IS_NAN, isnan(x) != 0)                                                                  \
    X(IS_INF, isinf(x) && (x < 0 ? alpha : beta) != 0)                                        \
    X(ADD, x + y)                                                                             \
    X(SUB, x - y)                                                                             \
    X(MUL, (x * y))                                                                           \
    X(DIV, x / y)                                                                             \
    X(MOD, real_modulo(x, y))                                                                 \
    X(FMOD, fmod(x, y))                                                                       \
    X(POW, pow(x, y))                                                                         \
    X(MIN, lesser(x, y))                                                                      \
    X(MAX, greater(x, y))                                                                     \
    X(PRELU, x < 0 ? (x * y) : x)                                                             \
    COMPARISONS(X)

// These also serve every signed type, unless the next list has its own.
#define NATURAL_FUNCTIONS(X)            \
    X(ABS, x)                           \
    X(NEG, -x)                          \
    X(SIGN, x > 0)                      \
    X(RELU, x)                          \
    X(NOT, !x)                          \
    X(BITWISE_NOT, ~x)                  \
    X(ADD, x + y)                       \
    X(SUB, x - y)                       \
    X(MUL, (x * y))                     \
    X(DIV, x / y)                       \
    X(MOD, x % y)                       \
    X(FMOD, x % y)                      \
    X(POW, natural_power(x, y))         \
    X(MIN, x < y ? x : y)               \
    X(MAX, x > y ? x : y)               \
    X(PRELU, x)                         \
    X(AND, (x && y))                    \
    X(OR, x || y)                       \
    X(XOR, !x != !y)                    \
    X(BITWISE_AND, (x & y))             \
    X(BITWISE_OR, x | y)                \
    X(BITWISE_XOR, x ^ y)               \
    X(SHIFT_LEFT, y < 64 ? x << y : 0)  \
    X(SHIFT_RIGHT, y < 64 ? x >> y : 0) \
    COMPARISONS(X)

#define SIGNED_FUNCTIONS(X)                           \
    X(ABS, x < 0 ? -(uint64_t)x : (uint64_t)x)        \
    X(SIGN, (x > 0) - (x < 0))                        \
    X(RELU, maximum(x, 0))                            \
    X(DIV, quotient(x, y))                            \
    X(MOD, integer_modulo(x, y))                      \
    X(FMOD, remainder_of(x, y))                       \
    X(POW, integer_power(x, y))                       \
    X(MIN, minimum(x, y))                             \
    X(MAX, maximum(x, y))                             \
    X(PRELU, (x < 0 ? (uint64_t)y : 1) * (uint64_t)x) \
    X(SHIFT_RIGHT, x >> (y >= 0 && y < 64 ? y : 63))  \
    COMPARISONS(X)

// Replaces each first operand by the result. A function of one operand gets it twice.
typedef void Loop(const Formula *formula, void *first, const void *second, size_t count);

#define DEFINE_LOOP(name, Type, expression)                                                   \
    static void name(const Formula *formula, void *first, const void *second, size_t count) { \
        double alpha = formula->alpha, beta = formula->beta;                                  \
        for (size_t i = 0; i < count; i++) {                                                  \
            Type x = ((Type *)first)[i], y = ((const Type *)second)[i];                       \
            (void)alpha, (void)beta, (void)y;                                                 \
            ((Type *)first)[i] = (Type)(expression);                                          \
        }                                                                                     \
    }

#define DEFINE_REAL(name, expression) DEFINE_LOOP(real_##name, double, expression)
#define DEFINE_NATURAL(name, expression) DEFINE_LOOP(natural_##name, uint64_t, expression)
#define DEFINE_SIGNED(name, expression) DEFINE_LOOP(signed_##name, int64_t, expression)
REAL_FUNCTIONS(DEFINE_REAL)
NATURAL_FUNCTIONS(DEFINE_NATURAL)
SIGNED_FUNCTIONS(DEFINE_SIGNED)

#define REAL_ROW(name, expression) [FUNCTION_##name].real = real_##name,
#define NATURAL_ROW(name, expression) [FUNCTION_##name].natural = natural_##name,
#define SIGNED_ROW(name, expression) [FUNCTION_##name].with_sign = signed_##name,

static const struct {
    Loop *real, *natural, *with_sign;
} loops[FUNCTION_COUNT] = {REAL_FUNCTIONS(REAL_ROW) NATURAL_FUNCTIONS(NATURAL_ROW)
                               SIGNED_FUNCTIONS(SIGNED_ROW)};

static bool gives_bool(Function function) {
    return function == FUNCTION_IS_NAN || function == FUNCTION_IS_INF ||
           (function >= FUNCTION_EQUAL && function <= FUNCTION_GREATER_OR_EQUAL);
}

static bool is_real(ElementType type) { return element_infos[type].wide == SARD_FLOAT64; }

bool function_accepts(Function function, const ElementType *operands, ElementType result) {
    int arity = function_arity(function);
    for (int i = 0; i < arity; i++)
        if (!element_infos[operands[i]].wide) return false;
    if (function == FUNCTION_CAST) return element_infos[result].wide;
    if (function == FUNCTION_WHERE)
        return operands[0] == SARD_BOOL && operands[1] == result && operands[2] == result;
    if (arity == 2 && function != FUNCTION_POW && operands[0] != operands[1]) return false;
    if (is_real(operands[0]) && !loops[function].real && function != FUNCTION_IDENTITY)
        return false;
    return result == (gives_bool(function) ? SARD_BOOL : operands[0]);
}

void formula_apply(const Formula *formula, double *numbers, size_t count) {
    Loop *loop = loops[formula->function].real;
    if (loop) loop(formula, numbers, numbers, count);
}

static void choose(const Operand *operands, Operand result, size_t count) {
    size_t size = element_size(result.type);
    const uint8_t *conditions = operands[0].data;
    for (size_t i = 0; i < count; i++)
        memcpy((char *)result.data + i * size,
               (const char *)operands[conditions[i] ? 1 : 2].data + i * size, size);
}

static void compare_strings(const String *a, const String *b, uint8_t *equal, size_t count) {
    for (size_t i = 0; i < count; i++)
        equal[i] = a[i].length == b[i].length &&
                   (a[i].length == 0 || memcmp(a[i].bytes, b[i].bytes, a[i].length) == 0);
}

typedef union {
    double numbers[FUNCTION_BLOCK];
    uint64_t naturals[FUNCTION_BLOCK];
} Block;

static Status check_divisors(const Block *divisors, size_t count, Error *error) {
    for (size_t i = 0; i < count; i++)
        REQUIRE(divisors->naturals[i] != 0, error, "an integer is divided by zero");
    return SARD_OK;
}

static Status compute(const Formula *formula, const Operand *operands, Operand result, size_t count,
                      Error *error) {
    Function function = formula->function;
    int last = function_arity(function) - 1;
    ElementType wide = element_infos[operands[0].type].wide;
    // Integers go through doubles where the function has no meaning of its own for them.
    if (!loops[function].natural || is_real(operands[last].type)) wide = SARD_FLOAT64;
    Loop *loop = wide == SARD_FLOAT64 ? loops[function].real : loops[function].natural;
    if (wide == SARD_INT64 && loops[function].with_sign) loop = loops[function].with_sign;

    Block blocks[2];
    for (int i = 0; i <= last; i++)
        elements_convert(operands[i].type, operands[i].data, wide, &blocks[i], count);
    if (wide != SARD_FLOAT64 && function >= FUNCTION_DIV && function <= FUNCTION_FMOD)
        TRY(check_divisors(&blocks[last], count, error));
    loop(formula, &blocks[0], &blocks[last], count);
    elements_convert(wide, &blocks[0], result.type, result.data, count);
    return SARD_OK;
}

Status function_apply(const Formula *formula, const Operand *operands, Operand result, size_t count,
                      Error *error) {
    if (formula->function <= FUNCTION_CAST)
        elements_convert(operands[0].type, operands[0].data, result.type, result.data, count);
    else if (formula->function == FUNCTION_WHERE) choose(operands, result, count);
    else if (operands[0].type == SARD_STRING)
        compare_strings(operands[0].data, operands[1].data, result.data, count);
    else return compute(formula, operands, result, count, error);
    return SARD_OK;
}
