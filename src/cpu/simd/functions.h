// Transcendental functions on vectors. Each is within a few units in the last place, and keeps NaN.
#pragma once

#include "cpu/simd/vec.h"

// The coefficients start with the highest power's.
INLINE Vector vector_polynomial(Vector x, const float *coefficients, int count) {
    Vector sum = vector_broadcast(coefficients[0]);
    UNROLLED
    for (int i = 1; i < count; i++) sum = vector_fma(sum, x, vector_broadcast(coefficients[i]));
    return sum;
}
#define POLYNOMIAL(x, ...) \
    vector_polynomial(x, (const float[]){__VA_ARGS__}, COUNT_OF(((const float[]){__VA_ARGS__})))

// Adding this to a small number rounds it to a whole one, which then stands in the sum's low bits.
#define ROUNDER 0x1.8p23f
#define LN_2 0.693147181f

// 2^(n + shift), for a whole n given as n + ROUNDER. An exponent of -127 gives zero.
INLINE Vector vector_power_of_two(Vector rounded, int shift) {
    typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));
    return (Vector)(((Bits)rounded + (uint32_t)(127 + shift)) << 23);
}

// e^(r * unit) * scale, where the power is at most half of ln 2. It is a minimax fit.
INLINE Vector exp_near_zero(Vector r, float unit, float scale) {
    const float square = unit * unit, cube = square * unit;
    return POLYNOMIAL(r, 0.0082903197f * cube * square * scale,
                      0.0418979414f * square * square * scale, 0.166676357f * cube * scale,
                      0.499991506f * square * scale, 0.999999762f * unit * scale, scale);
}

// e^x = 2^n * e^r, with |r| at most half of ln 2. Returns r, and n as n + ROUNDER.
INLINE Vector exp_remainder(Vector x, Vector *rounded) {
    *rounded = vector_fma(x, vector_broadcast(1.44269504f), vector_broadcast(ROUNDER));
    Vector n = *rounded - ROUNDER;
    // ln 2 in two parts, of which the first has so few bits that its product with n is exact.
    Vector r = vector_fma(n, vector_broadcast(-0x1.62Ep-1f), x);
    return vector_fma(n, vector_broadcast(-0x1.0BFBE8p-15f), r);
}

// The same, but returns e^r * scale.
INLINE Vector exp_reduced(Vector x, float scale, Vector *rounded) {
    return exp_near_zero(exp_remainder(x, rounded), 1, scale);
}

// For x up to 64, which is all that a softmax needs. From 2^least down the result is an exact zero,
// with no slow underflow. The two factors are scaled apart, so that it can be subnormal till then.
INLINE Vector vector_exp_above(Vector x, int least) {
    int shift = -127 - least;
    float scale = shift > 0 ? 1 / (float)(1ull << shift) : (float)(1ull << -shift);
    Vector rounded, fraction = exp_reduced(vector_max(vector_broadcast((float)least * LN_2), x),
                                           scale, &rounded);
    return fraction * vector_power_of_two(rounded, shift);
}

INLINE Vector vector_exp_bounded(Vector x) { return vector_exp_above(x, -159); }

// For weights that go straight into a product. Those too small to matter become zero, since
// subnormal numbers would make it ten times slower on some processors.
INLINE Vector vector_exp_weight(Vector x) { return vector_exp_above(x, -87); }

// For t from -127, which gives zero, to 127.
INLINE Vector vector_exp2(Vector t) {
    Vector rounded = t + (ROUNDER + 127);
    return exp_near_zero(t - (rounded - (ROUNDER + 127)), LN_2, 1) *
           vector_power_of_two(rounded, -127);
}

INLINE Vector vector_exp(Vector x) {
    Vector rounded, fraction = exp_reduced(vector_clamp(x, -110.2f, 100), 1, &rounded);
    // In two steps, since 2^n need not be a float though the result is one.
    Mask large = x > 0;
    fraction *= vector_select(large, vector_broadcast(0x1p32f), vector_broadcast(0x1p-32f));
    return fraction * vector_power_of_two(vector_select(large, rounded - 32, rounded + 32), 0);
}

// 1 / (1 + e^u), with both sides scaled down so that it can be subnormal. At the upper limit the
// power of two is infinite.
INLINE Vector falling_sigmoid(Vector u) {
    Vector rounded, fraction = exp_reduced(vector_clamp(u, -30, 110.9f), 1, &rounded);
    Vector one = vector_broadcast(0x1p-32f);
    return one / vector_fma(fraction, vector_power_of_two(rounded, -32), one);
}

INLINE Vector vector_sigmoid(Vector x) { return falling_sigmoid(-x); }

// m / (m + 2), where m = e^2|x| - 1 is found without a subtraction that would lose its digits.
INLINE Vector vector_tanh(Vector x) {
    Vector rounded,
        r = exp_remainder(vector_min(vector_broadcast(20), vector_abs(x + x)), &rounded);
    Vector power = vector_power_of_two(rounded, 0);
    Vector rise = r * POLYNOMIAL(r, 1.f / 5040, 1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1);
    Vector m = vector_fma(power, rise, power - 1);
    return vector_copy_sign(m / (m + 2), x);
}

// The angle is taken from 0, pi / 4 or pi / 2, whichever is nearest.
INLINE Vector vector_atan(Vector x) {
    Vector a = vector_abs(x), one = vector_broadcast(1);
    Mask middle = a > 0.414213562f, steep = a > 2.41421356f;
    Vector t = vector_select(steep, -one, vector_select(middle, a - 1, a)) /
               vector_select(steep, a, vector_select(middle, a + 1, one));
    Vector series =
        POLYNOMIAL(t * t, -1.f / 15, 1.f / 13, -1.f / 11, 1.f / 9, -1.f / 7, 1.f / 5, -1.f / 3, 1);
    Vector start = vector_select(steep, 1.57079633f * one,
                                 vector_select(middle, 0.785398163f * one, vector_zero()));
    return vector_copy_sign(vector_fma(t, series, start), x);
}

// 1 - erf(z), for z that is not negative, to within 1e-7 absolutely. The polynomial is a weighted
// minimax fit to log2(erfc(z)) / z on [0, 4.3], and keeps falling beyond it.
INLINE Vector vector_erfc_positive(Vector z) {
    z = vector_min(vector_broadcast(8), z);
    Vector power =
        z * POLYNOMIAL(z, -3.8786575e-05f, 0.000392624136f, -0.00132210216f, -0.0010407669f,
                       0.0284790411f, -0.148580426f, -0.918396505f, -1.62790991f);
    return vector_exp2(vector_max(vector_broadcast(-127), power));
}

INLINE Vector vector_erf(Vector x) {
    Vector magnitude = vector_abs(x);
    Vector series =
        POLYNOMIAL(x * x, -1.f / 1320, 1.f / 216, -1.f / 42, 0.1f, -1.f / 3, 1) * (1.12837917f * x);
    return vector_select(magnitude < 0.5f, series,
                         vector_copy_sign(1 - vector_erfc_positive(magnitude), x));
}

// The polynomial is a weighted minimax fit to log2 of the normal distribution's tail. At the limit
// it has fallen to -127.
INLINE Vector vector_gelu(Vector x) {
    const Vector limit = vector_broadcast(12.97f);
    Vector size = vector_abs(vector_min(limit, x));
    Vector power = POLYNOMIAL(vector_min(limit, size), 2.38614939e-05f, -0.00068934029f,
                              0.00782350078f, -0.0530276597f, -0.459041506f, -1.15112185f, -1);
    return vector_fma(-size, vector_exp2(power), vector_max(vector_zero(), x));
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
INLINE Vector vector_gelu_tanh(Vector x) {
    return x * falling_sigmoid(x * POLYNOMIAL(x * x, -1.59576912f * 0.044715f, -1.59576912f));
}

// The derivative of x * sigmoid(u), where `rise` is x times the derivative of u.
INLINE Vector vector_gated_slope(Vector u, Vector rise) {
    Vector small = vector_exp_bounded(-vector_abs(u)), large = 1 / (1 + small);
    return large *
           vector_fma(rise, small * large, vector_select(u < 0, small, vector_broadcast(1)));
}

INLINE Vector vector_gelu_slope(Vector x) {
    Vector tail = 0.5f * vector_erfc_positive(vector_abs(x) * 0.707106781f);
    return vector_fma(0.398942280f * x, vector_exp_bounded(-0.5f * x * x),
                      vector_select(x < 0, tail, 1 - tail));
}

INLINE Vector vector_gelu_tanh_slope(Vector x) {
    Vector linear = 1.59576912f * x, cubic = 0.044715f * linear * x * x;
    return vector_gated_slope(linear + cubic, linear + 3 * cubic);
}

// max(x, 0) + log(1 + e), with e = exp(-|x|). The logarithm is 2 atanh(e / (e + 2)).
INLINE Vector vector_softplus(Vector x) {
    Vector e = vector_exp_bounded(-vector_abs(x)), share = 2 / (e + 2), s = 0.5f * e * share;
    Vector series = POLYNOMIAL(s * s, 1.f / 13, 1.f / 11, 1.f / 9, 1.f / 7, 1.f / 5, 1.f / 3, 1);
    return vector_max(vector_zero(), x) + e * (share * series);
}

// tanh(log(1 + e)) is n / (n + 2), with n = e * (e + 2).
INLINE Vector vector_mish(Vector x) {
    Vector e = vector_exp_bounded(vector_min(vector_broadcast(20), x)), n = e * (e + 2);
    return x * (n / (n + 2));
}

// Rounds to the nearest whole number, ties to even.
INLINE Vector vector_round(Vector x) {
    Vector magnitude = vector_abs(x);
    return vector_select(magnitude < 0x1p23f, vector_copy_sign((magnitude + 0x1p23f) - 0x1p23f, x),
                         x);
}

// Of x * 2^shift, for positive, normal, finite x. x = 2^n * m with m near one, and
// log m = 2 atanh(s) with s = (m - 1) / (m + 1).
INLINE Vector vector_log_normal(Vector x, Mask shift) {
    Mask n = (Mask)((Words)x - (Words)vector_broadcast(0.707106781f)) >> 23;
    Vector m = (Vector)((Words)x - ((Words)n << 23)), s = (m - 1) / (m + 1);
    Vector series = s * POLYNOMIAL(s * s, 2.f / 9, 2.f / 7, 2.f / 5, 2.f / 3, 2);
    return vector_fma(__builtin_convertvector(n + shift, Vector), vector_broadcast(LN_2), series);
}

// sin(r + quadrant * pi / 2), for |r| up to pi / 4.
INLINE Vector sine_in_quadrant(Vector r, Mask quadrant) {
    Vector sine = r * POLYNOMIAL(r * r, 1.f / 362880, -1.f / 5040, 1.f / 120, -1.f / 6, 1);
    Vector cosine = POLYNOMIAL(r * r, 1.f / 40320, -1.f / 720, 1.f / 24, -0.5f, 1);
    Vector magnitude = vector_select((quadrant & 1) != 0, cosine, sine);
    return vector_select((quadrant & 2) != 0, -magnitude, magnitude);
}

// sin(x + quarters * pi / 2), for |x| up to 4096.
INLINE Vector vector_sine_small(Vector x, int quarters) {
    Vector rounded = vector_fma(x, vector_broadcast(0.636619772f), vector_broadcast(ROUNDER));
    Vector n = rounded - ROUNDER, r = x;
    // pi / 2 in parts, all but the last of so few bits that their products with n are exact.
    static const float parts[] = {0x1.92p0f, 0x1.FB4p-12f, 0x1.444p-24f, 0x1.68C234p-39f};
    UNROLLED
    for (size_t i = 0; i < COUNT_OF(parts); i++) r = vector_fma(n, vector_broadcast(-parts[i]), r);
    return sine_in_quadrant(r, (Mask)rounded + quarters);
}

// The same in doubles, for |x| up to 2^26.
INLINE Vector vector_sine_large(Vector x, int quarters) {
    typedef double Wide __attribute__((vector_size(8 * LANES)));
    Wide wide = __builtin_convertvector(x, Wide);
    Wide n = (wide * 0.63661977236758134 + 0x1.8p52) - 0x1.8p52;
    Wide r = (wide - n * 0x1.921FB5p0) - n * 0x1.110B4611A6263p-26;
    return sine_in_quadrant(__builtin_convertvector(r, Vector),
                            __builtin_convertvector(n, Mask) + quarters);
}
