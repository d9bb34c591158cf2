// Reading a channels-last image between its pixels.
#pragma once

#include "cpu/backend.h"
#include "ops/sampling.h"

// Pixels along one axis, with their weights.
typedef struct {
    int64_t count;
    int64_t *indices;
    double *weights;
} Line;

static inline Line line_of(Taps *taps) { return (Line){taps->count, taps->indices, taps->weights}; }

// Every pair of a row and a column.
typedef struct {
    Line down, across;
    double factor;
} Footprint;

enum { TAP_SIZE = sizeof(int64_t) + sizeof(float) }; // The scratch that each pair takes.

// Blends some channels, from `start` on in the image's memory.
static inline void blend_pixel(const BlendKernels *kernels, const Tensor *image, int64_t start,
                               Footprint footprint, float *output, int64_t channels,
                               void *scratch) {
    enum { FEW_CHANNELS = 3 };
    const Line down = footprint.down, across = footprint.across;
    const float *input = (const float *)image->data + start;
    int64_t taps = down.count * across.count, *offsets = scratch;
    float *weights = (float *)(offsets + taps);
    for (int64_t i = 0, tap = 0; i < down.count; i++)
        for (int64_t j = 0; j < across.count; j++, tap++) {
            offsets[tap] =
                down.indices[i] * image->strides[2] + across.indices[j] * image->strides[3];
            weights[tap] = (float)(down.weights[i] * across.weights[j] * footprint.factor);
        }
    if (channels > FEW_CHANNELS) {
        kernels->rows(&(Blend){input, offsets, weights, 1, taps, channels, output, 0});
        return;
    }
    for (int64_t channel = 0; channel < channels; channel++) {
        float sum = 0;
        for (int64_t tap = 0; tap < taps; tap++)
            sum += weights[tap] * input[offsets[tap] + channel];
        output[channel] = sum;
    }
}
