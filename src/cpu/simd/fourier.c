// Stockham's transform in floats, with a line in each lane. Nothing is fused, so that every
// instruction set rounds alike.
#include "cpu/simd/table.h"

typedef struct {
    Vector real, imaginary;
} Pair;

INLINE Pair load_pair(const FourierLanes *numbers, int lane) {
    return (Pair){vector_load(numbers->real + lane), vector_load(numbers->imaginary + lane)};
}

INLINE void store_pair(FourierLanes *numbers, int lane, Pair pair) {
    vector_store(numbers->real + lane, pair.real);
    vector_store(numbers->imaginary + lane, pair.imaginary);
}

INLINE Pair plus(Pair a, Pair b) { return (Pair){a.real + b.real, a.imaginary + b.imaginary}; }
INLINE Pair minus(Pair a, Pair b) { return (Pair){a.real - b.real, a.imaginary - b.imaginary}; }
INLINE Pair scaled(Pair a, float factor) { return (Pair){a.real * factor, a.imaginary * factor}; }
INLINE Pair times_i(Pair a) { return (Pair){-a.imaginary, a.real}; }
INLINE Pair conjugate(Pair a) { return (Pair){a.real, -a.imaginary}; }

INLINE Pair times(Pair a, Complex b) {
    return plus(scaled(a, (float)b.real), scaled(times_i(a), (float)b.imaginary));
}

// Outputs k and radix - k share their cosines and have opposite sines, which halves the products.
INLINE void odd_butterfly(const Pair *x, int64_t radix, const Complex *roots, int64_t gap,
                          Pair *y) {
    y[0] = x[0];
    for (int64_t k = 1; 2 * k < radix; k++) {
        Pair even = x[0], odd = {vector_zero(), vector_zero()};
        for (int64_t r = 1, turn = k; 2 * r < radix; r++, turn = (turn + k) % radix) {
            even = plus(even, scaled(plus(x[r], x[radix - r]), (float)roots[turn * gap].real));
            odd = plus(odd, scaled(minus(x[r], x[radix - r]), (float)roots[turn * gap].imaginary));
        }
        y[0] = plus(y[0], plus(x[k], x[radix - k]));
        y[k] = plus(even, times_i(odd));
        y[radix - k] = minus(even, times_i(odd));
    }
}

INLINE void butterfly(const Pair *x, int64_t radix, const Complex *roots, int64_t gap, Pair *y) {
    if (radix == 2) {
        y[0] = plus(x[0], x[1]);
        y[1] = minus(x[0], x[1]);
    } else if (radix == 4) {
        Pair even = plus(x[0], x[2]), odd = plus(x[1], x[3]);
        Pair across = minus(x[0], x[2]), turned = times_i(minus(x[1], x[3]));
        y[0] = plus(even, odd);
        y[1] = minus(across, turned);
        y[2] = minus(even, odd);
        y[3] = plus(across, turned);
    } else {
        odd_butterfly(x, radix, roots, gap, y);
    }
}

INLINE void pass(const Fourier *fourier, int64_t radix, int64_t stride, const FourierLanes *from,
                 FourierLanes *to) {
    int64_t gap = fourier->padded / radix;
    Pair x[LARGEST_RADIX], y[LARGEST_RADIX];
    for (int64_t start = 0; start < gap; start += stride)
        for (int64_t i = 0; i < stride; i++)
            for (int lane = 0; lane < FOURIER_LINES; lane += LANES) {
                for (int64_t k = 0; k < radix; k++)
                    x[k] = load_pair(&from[start + i + k * gap], lane);
                butterfly(x, radix, fourier->roots, gap, y);
                for (int64_t k = 0; k < radix; k++)
                    store_pair(&to[radix * start + k * stride + i], lane,
                               k ? times(y[k], fourier->roots[start * k]) : y[k]);
            }
}

static void stockham(const Fourier *fourier, FourierLanes *numbers) {
    FourierLanes *from = numbers, *to = numbers + fourier->padded;
    for (int64_t stride = 1; stride < fourier->padded;) {
        int64_t radix = fourier_radix(fourier->padded / stride);
        if (radix == 4) pass(fourier, 4, stride, from, to); // Compiled apart, to stay in registers.
        else pass(fourier, radix, stride, from, to);
        FourierLanes *written = to;
        to = from;
        from = written;
        stride *= radix;
    }
    if (from != numbers) memcpy(numbers, from, (size_t)fourier->padded * sizeof *numbers);
}

static void multiply(FourierLanes *numbers, bool conjugates, const Complex *factors,
                     int64_t count) {
    for (int64_t k = 0; k < count; k++)
        for (int lane = 0; lane < FOURIER_LINES; lane += LANES) {
            Pair x = load_pair(&numbers[k], lane);
            store_pair(&numbers[k], lane, times(conjugates ? conjugate(x) : x, factors[k]));
        }
}

static void transform(const Fourier *fourier, FourierLanes *numbers) {
    if (!fourier->chirp) {
        stockham(fourier, numbers);
        return;
    }
    int64_t length = fourier->length;
    multiply(numbers, false, fourier->chirp, length);
    memset(numbers + length, 0, (size_t)(fourier->padded - length) * sizeof *numbers);
    stockham(fourier, numbers);
    multiply(numbers, true, fourier->filter, fourier->padded);
    stockham(fourier, numbers);
    multiply(numbers, true, fourier->chirp, length);
}

const FourierKernels FOR_THIS_SET(fourier) = {transform};
