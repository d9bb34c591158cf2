// The element-wise functions, under the names that ops/elementwise.h gives them. Each takes its
// operands in their Math types, and one of a single operand takes its two parameters too.
#pragma once

#include "common.cuh"

// Stands before an integer division, in a lane that may lie beyond the tensor's end.
struct Checker {
    const FaultSite &site;
    bool live;
    const float *numbers; // A generated formula's.

    template <class T> DEVICE T divisor(T y) const {
        if (is_real<T> || y != 0) return y;
        if (live) report_fault(site, 0, FAULT_DIVISION);
        return 1;
    }
};

// What a result would be if it were stored as T and read back.
template <class T, class From> DEVICE Math<T> rounded(From x) { return widen(convert<T>(x)); }

template <class T> DEVICE auto real(T x) {
    if constexpr (is_real<T>) return x;
    else return double(x);
}

template <class T> DEVICE T clamped(T x, T low, T high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

template <class T> DEVICE T sigmoid(T x) { return 1 / (1 + exp(-x)); }
DEVICE float sigmoid(float x) { return __fdividef(1, 1 + expf(-x)); }

template <class T> DEVICE T softplus(T x) { return (x > 0 ? x : 0) + log1p(exp(-fabs(x))); }

DEVICE double normal_share(double x) { return 0.5 * erfc(-0.7071067811865476 * x); }
DEVICE double gelu(double x) { return x * normal_share(x); }

// The share beyond a distance of at most 16, from a fit of its logarithm. It is within 3e-7, as
// erff is, and takes a single special function, of which a multiprocessor has few.
DEVICE float normal_tail(float distance) {
    const float terms[] = {-0.000689340115, 0.00782349985, -0.0530276597,
                           -0.459041536,    -1.15112185,   -1};
    float logarithm = 2.38614793e-05;
    UNROLL for (float term : terms) logarithm = fmaf(logarithm, distance, term);
    return quick_exp2(logarithm);
}

DEVICE float normal_share(float x) {
    float tail = normal_tail(fminf(fabsf(x), 16));
    return x > 0 ? 1 - tail : tail;
}

DEVICE float gelu(float x) {
    float distance = fminf(fabsf(x), 16);
    return fmaf(-distance, normal_tail(distance), larger_or_nan(x, 0));
}

// The derivative of x * sigmoid(u), where `rise` is x times the derivative of u.
template <class T> DEVICE T gated_slope(T u, T rise) {
    T gate = sigmoid(u);
    return gate + gate * (1 - gate) * rise;
}

template <class T> DEVICE T gelu_tanh_slope(T x) {
    T linear = T(1.5957691216057308) * x, cubic = T(0.044715) * linear * x * x;
    return gated_slope(linear + cubic, linear + 3 * cubic);
}

// One step of Newton's method makes the quotient as good as a division's. NaN gives the lowest.
DEVICE float byte_round(float x, float scale, float lowest) {
    float inverse = __fdividef(1, scale), rough = fminf(fmaxf(x * inverse, -1000), 1000);
    float nearest = __fadd_rn(fmaf(fmaf(-rough, scale, x), inverse, rough), 0x1.8p23f) - 0x1.8p23f;
    return fminf(fmaxf(nearest, lowest), lowest + 255) * scale;
}

template <class T> constexpr bool is_signed = T(-1) < 0;

template <class T> DEVICE T quotient(T x, T y) {
    if constexpr (!is_real<T> && is_signed<T>)
        if (y == -1) return T(0 - uint64_t(x));
    return x / y;
}

template <class T> DEVICE T remainder_of(T x, T y) {
    if constexpr (is_real<T>) return fmod(x, y);
    else return is_signed<T> && y == T(-1) ? 0 : x % y;
}

template <class T> DEVICE T modulo(T x, T y) {
    T rest = remainder_of(x, y);
    if constexpr (is_real<T>)
        if (rest == 0) return copysign(T(0), y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

template <class T, class U> DEVICE auto power(T x, U y) {
    if constexpr (is_real<T>) {
        return y == 2 ? x * x : pow(x, T(y));
    } else if constexpr (is_real<U>) {
        return pow(double(x), double(y));
    } else {
        if (y < 0) return T(x == 1 || (is_signed<T> && x == T(-1)) ? y % 2 ? x : 1 : 0);
        uint64_t result = 1;
        for (uint64_t square = x; y; y /= 2, square *= square)
            if (y % 2) result *= square;
        return T(result);
    }
}

template <class T> DEVICE bool shifts_out(T y) { return y < 0 || y >= 8 * sizeof(T); }

namespace function {

#define UNARY(Name, result)                                                         \
    struct Name {                                                                   \
        template <class T> static DEVICE auto apply(T x, float alpha, float beta) { \
            return result;                                                          \
        }                                                                           \
    };
// The same in floating point, whatever the operand.
#define REAL(Name, result)                                                                   \
    struct Name {                                                                            \
        template <class From> static DEVICE auto apply(From from, float alpha, float beta) { \
            auto x = real(from);                                                             \
            typedef decltype(x) T;                                                           \
            return T(result);                                                                \
        }                                                                                    \
    };
#define BINARY(Name, result)                                                            \
    struct Name {                                                                       \
        template <class T, class U> static DEVICE auto apply(T x, U y, Checker check) { \
            return result;                                                              \
        }                                                                               \
    };

UNARY(Identity, x)
UNARY(Cast, x)
UNARY(Abs, is_real<T> ? T(fabs(real(x))) : x < 0 ? -x : x)
UNARY(Neg, -x)
UNARY(Sign, x != x ? x : T((x > 0) - (x < 0)))
UNARY(Ceil, is_real<T> ? T(ceil(real(x))) : x)
UNARY(Floor, is_real<T> ? T(floor(real(x))) : x)
UNARY(Round, is_real<T> ? T(rint(real(x))) : x)
UNARY(Relu, x < 0 ? T(0) : x)
UNARY(Clamp, x > beta || alpha > beta && x == x ? convert<T>(beta)
             : x < alpha                        ? convert<T>(alpha)
                                                : x)
UNARY(IsNaN, x != x)
UNARY(IsInf, (alpha != 0 && x == -INFINITY) || (beta != 0 && x == INFINITY))
UNARY(Not, !x)
UNARY(BitwiseNot, ~x)

REAL(Reciprocal, 1 / x)
REAL(Sqrt, sqrt(x))
REAL(Exp, exp(x))
REAL(Expm1, expm1(x))
REAL(Log, log(x))
REAL(Log1p, log1p(x))
REAL(Erf, erf(x))
REAL(Sin, sin(x))
REAL(Cos, cos(x))
REAL(Tan, tan(x))
REAL(Asin, asin(x))
REAL(Acos, acos(x))
REAL(Atan, atan(x))
REAL(Sinh, sinh(x))
REAL(Cosh, cosh(x))
REAL(Tanh, tanh(x))
REAL(Asinh, asinh(x))
REAL(Acosh, acosh(x))
REAL(Atanh, atanh(x))
REAL(Sigmoid, sigmoid(x))
REAL(LeakyRelu, x < 0 ? alpha * x : x)
REAL(ThresholdedRelu, x > alpha ? x : 0)
REAL(Elu, x < 0 ? alpha * expm1(x) : x)
REAL(Celu, x < 0 ? alpha * expm1(x / alpha) : x)
REAL(Selu, beta *(x < 0 ? alpha * expm1(x) : x))
REAL(Softplus, softplus(x))
REAL(Softsign, x / (1 + fabs(x)))
REAL(HardSigmoid, clamped<T>(alpha *x + beta, 0, 1))
REAL(HardSwish, x *clamped<T>(x *T(1.0 / 6) + T(0.5), 0, 1))
REAL(Swish, x *sigmoid(alpha *x))
REAL(Mish, x *tanh(softplus(x)))
REAL(Gelu, gelu(x))
REAL(GeluTanh, x *sigmoid(T(1.5957691216057308) * x * (1 + T(0.044715) * x * x)))
REAL(SwishSlope, gated_slope(alpha *x, alpha *x))
REAL(GeluSlope, normal_share(x) + T(0.3989422804014327) * x * exp(T(-0.5) * x * x))
REAL(GeluTanhSlope, gelu_tanh_slope(x))
REAL(ByteRound, byte_round(x, alpha, beta))
REAL(Shrink, x<-alpha ? x + beta : x> alpha ? x - beta : 0)

BINARY(Add, x + y)
BINARY(Sub, x - y)
BINARY(Mul, x *y)
BINARY(Div, quotient(x, check.divisor(y)))
BINARY(Mod, modulo(x, check.divisor(y)))
BINARY(Fmod, remainder_of(x, check.divisor(y)))
BINARY(Pow, power(x, y))
BINARY(Min, x < y || x != x ? x : y)
BINARY(Max, x > y || x != x ? x : y)
BINARY(PRelu, x < 0 ? x * y : x)
BINARY(Equal, x == y)
BINARY(Less, x < y)
BINARY(LessOrEqual, x <= y)
BINARY(Greater, x > y)
BINARY(GreaterOrEqual, x >= y)
BINARY(And, x &&y)
BINARY(Or, x || y)
BINARY(Xor, !x != !y)
BINARY(BitwiseAnd, x &y)
BINARY(BitwiseOr, x | y)
BINARY(BitwiseXor, x ^ y)
BINARY(ShiftLeft, shifts_out(y) ? T(0) : T(uint64_t(x) << y))
BINARY(ShiftRight, shifts_out(y) ? T(x < 0 ? -1 : 0) : x >> y)

struct Where {
    template <class T> static DEVICE T apply(int condition, T x, T y) { return condition ? x : y; }
};

} // namespace function
