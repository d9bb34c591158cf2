// The discrete Fourier transform, in O(n log n) for any length, and its two operators.
#pragma once

#include "ops/operator.h"

typedef struct {
    double real, imaginary;
} Complex;

enum { LARGEST_RADIX = 31 };

// Tables for one length. It never changes, so threads can share it. A length with a prime factor
// beyond the largest radix is transformed as a convolution with a chirp, at a padded length.
typedef struct {
    int64_t length;
    int64_t padded;  // The length that Stockham's passes work on.
    Complex *roots;  // exp(-2 pi i k / padded)
    Complex *chirp;  // exp(-pi i k^2 / length), or NULL if the length needs no padding.
    Complex *filter; // The inverse transform of the chirp, laid round the padded length.
} Fourier;

// The length is positive.
const Fourier *fourier_create(Arena *arena, int64_t length);

// The radix of the next pass, or zero if no small one divides the length that is left.
int64_t fourier_radix(int64_t length);

// How many numbers a transform needs room for. It is at least twice the length.
int64_t fourier_room(int64_t length);

// Transforms the first `length` numbers in place, and uses the rest of the room for its work.
void fourier_transform(const Fourier *fourier, Complex *numbers);

// ---- DFT(input, dft_length?, axis?) ----

enum { DFT_INPUT, DFT_LENGTH, DFT_AXIS };

// A bound node, with its input seen as [outer, given, inner] numbers and its output as
// [outer, kept, inner]. An inverse is the conjugate of the transform of the conjugate, over the
// length.
typedef struct {
    int64_t outer, inner, given, kept, length;
    int64_t input_parts, output_parts; // 1 for real numbers, 2 for complex ones.
    bool inverse;
} Spectrum;

Spectrum dft_resolve(const Node *node, const Tensor *inputs, const Tensor *output);

// Which given number stands at position k. It is zero from `given` on. The spectrum of a real
// result comes with one side only, and the other side holds the conjugates.
static inline int64_t dft_source(const Spectrum *spectrum, int64_t k) {
    return spectrum->output_parts == 1 ? minimum(k, spectrum->length - k) : k;
}

// ---- STFT(signal, frame_step, window?, frame_length?) ----

// It turns [B, L, 1 or 2] into [B, frames, bins, 2].
enum { STFT_SIGNAL, STFT_STEP, STFT_WINDOW, STFT_LENGTH };

// The frame length of a bound node.
int64_t stft_frame_length(const Tensor *inputs);

// Finishes the transform of a real frame, for an output narrower than a double.
void stft_settle_phases(Complex *bins, int64_t length);
