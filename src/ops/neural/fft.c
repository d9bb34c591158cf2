// Stockham's mixed-radix transform, and Bluestein's for lengths with a large prime factor.
#include "ops/fourier.h"

#include <math.h>
#include <string.h>

static Complex plus(Complex a, Complex b) {
    return (Complex){a.real + b.real, a.imaginary + b.imaginary};
}
static Complex minus(Complex a, Complex b) {
    return (Complex){a.real - b.real, a.imaginary - b.imaginary};
}
static Complex times(Complex a, Complex b) {
    return (Complex){a.real * b.real - a.imaginary * b.imaginary,
                     a.real * b.imaginary + a.imaginary * b.real};
}
static Complex conjugate(Complex a) { return (Complex){a.real, -a.imaginary}; }

// exp(-2 pi i k / n), exact at the quarter turns so that what should be real is real.
static Complex root_of_unity(int64_t k, int64_t n) {
    static const Complex quarters[] = {{1, 0}, {0, -1}, {-1, 0}, {0, 1}};
    if (4 * k % n == 0) return quarters[4 * k / n];
    double angle = -2 * M_PI * (double)k / (double)n;
    return (Complex){cos(angle), sin(angle)};
}

int64_t fourier_radix(int64_t length) {
    if (length % 4 == 0) return 4;
    for (int64_t radix = 2; radix <= LARGEST_RADIX; radix++)
        if (length % radix == 0) return radix;
    return 0;
}

static int64_t padded_length(int64_t length) {
    int64_t rest = length, padded = 1;
    while (rest > 1 && fourier_radix(rest)) rest /= fourier_radix(rest);
    if (rest == 1) return length;
    while (padded < 2 * length - 1) padded *= 2;
    return padded;
}

int64_t fourier_room(int64_t length) { return 2 * padded_length(length); }

// The transform of `radix` numbers that lie `gap` apart, which is also the gap between its roots.
static inline void butterfly(const Complex *x, int64_t radix, int64_t gap, const Complex *roots,
                             Complex *y) {
    if (radix == 4) {
        Complex even = plus(x[0], x[2 * gap]), odd = plus(x[gap], x[3 * gap]);
        Complex across = minus(x[0], x[2 * gap]), turned = minus(x[gap], x[3 * gap]);
        turned = (Complex){turned.imaginary, -turned.real};
        y[0] = plus(even, odd);
        y[1] = plus(across, turned);
        y[2] = minus(even, odd);
        y[3] = minus(across, turned);
        return;
    }
    for (int64_t k = 0; k < radix; k++) {
        y[k] = x[0];
        for (int64_t r = 1, turn = k; r < radix; r++, turn += turn + k < radix ? k : k - radix)
            y[k] = plus(y[k], times(x[r * gap], roots[turn * gap]));
    }
}

static void stockham(const Fourier *fourier, Complex *numbers) {
    int64_t length = fourier->padded;
    Complex *from = numbers, *to = numbers + length, mixed[LARGEST_RADIX];
    for (int64_t stride = 1; stride < length;) {
        int64_t radix = fourier_radix(length / stride), gap = length / radix;
        for (int64_t start = 0; start < gap; start += stride)
            for (int64_t i = 0; i < stride; i++) {
                butterfly(from + start + i, radix, gap, fourier->roots, mixed);
                for (int64_t k = 0; k < radix; k++)
                    to[radix * start + k * stride + i] = times(mixed[k], fourier->roots[start * k]);
            }
        Complex *written = to;
        to = from;
        from = written;
        stride *= radix;
    }
    if (from != numbers) memcpy(numbers, from, (size_t)length * sizeof *numbers);
}

const Fourier *fourier_create(Arena *arena, int64_t length) {
    Fourier *fourier = ARENA_NEW(arena, Fourier);
    int64_t padded = padded_length(length);
    *fourier = (Fourier){length, padded, ARENA_ARRAY(arena, Complex, (size_t)padded), NULL, NULL};
    for (int64_t k = 0; k < padded; k++) fourier->roots[k] = root_of_unity(k, padded);
    if (padded == length) return fourier;

    fourier->chirp = ARENA_ARRAY(arena, Complex, (size_t)length);
    fourier->filter = ARENA_ARRAY(arena, Complex, 2 * (size_t)padded);
    for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k + 1) % (2 * length), k++) {
        fourier->chirp[k] = root_of_unity(square, 2 * length);
        fourier->filter[k] = fourier->filter[(padded - k) % padded] =
            times(conjugate(fourier->chirp[k]), (Complex){1 / (double)padded, 0});
    }
    stockham(fourier, fourier->filter);
    for (int64_t k = 0; k < padded; k++) fourier->filter[k] = conjugate(fourier->filter[k]);
    return fourier;
}

void fourier_transform(const Fourier *fourier, Complex *numbers) {
    if (!fourier->chirp) {
        stockham(fourier, numbers);
        return;
    }
    // A convolution with the chirp. Conjugating before and after makes a transform its inverse.
    for (int64_t k = 0; k < fourier->padded; k++)
        numbers[k] = k < fourier->length ? times(numbers[k], fourier->chirp[k]) : (Complex){0, 0};
    stockham(fourier, numbers);
    for (int64_t k = 0; k < fourier->padded; k++)
        numbers[k] = times(conjugate(numbers[k]), fourier->filter[k]);
    stockham(fourier, numbers);
    for (int64_t k = 0; k < fourier->length; k++)
        numbers[k] = times(conjugate(numbers[k]), fourier->chirp[k]);
}
