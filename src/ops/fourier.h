// The discrete Fourier transform, in O(n log n) for any length.
#pragma once

#include "ops/operator.h"

// STFT(signal, frame_step, window?, frame_length?) turns [B, L, 1 or 2] into [B, frames, bins, 2].
enum { STFT_SIGNAL, STFT_STEP, STFT_WINDOW, STFT_LENGTH };

// The frame length of a bound node.
int64_t stft_frame_length(const Tensor *inputs);

typedef struct {
    double real, imaginary;
} Complex;

// Tables for one length. It never changes, so threads can share it.
typedef struct Fourier Fourier;

// The length is positive.
const Fourier *fourier_create(Arena *arena, int64_t length);

// How many numbers a transform needs room for. It is at least twice the length.
int64_t fourier_room(int64_t length);

// Transforms the first `length` numbers in place, and uses the rest of the room for its work.
void fourier_transform(const Fourier *fourier, Complex *numbers);
