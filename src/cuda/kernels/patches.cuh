// Reads an image of at most 2^30 elements as the matrix that Patches describes.
#pragma once

#include "ring.cuh"

// A thread has LANES columns at a time, of COUNT rows that are SPACING apart.
template <class T, int COUNT, int SPACING> struct PatchReader {
    const T *origin;
    const Patches p;
    int corner[COUNT], top[COUNT], left[COUNT], depth;
    float per_channels, per_width;

    DEVICE PatchReader(const ProductArguments &a, int first_row)
        : origin(global<T>(a.input)), p(a.patches), depth(a.depth) {
        per_channels = 1.0f / p.channels, per_width = 1.0f / p.kernel[1];
        UNROLL for (int i = 0; i < COUNT; i++) {
            unsigned pixel = lesser(first_row + i * SPACING, a.rows - 1);
            unsigned line = pixel / p.output[1], image = line / p.output[0];
            top[i] = int(line - image * p.output[0]) * p.stride[0] - p.pad[0];
            left[i] = int(pixel - line * p.output[1]) * p.stride[1] - p.pad[1];
            corner[i] = ((image * p.input[0] + top[i]) * p.input[1] + left[i]) * p.channels;
        }
    }

    // Calls use(i, source, valid) for each row's piece from k on.
    template <class Use> DEVICE void visit(int k, Use use) const {
        // These divisions are exact for any depth up to 2^20.
        int place = int((k + 0.5f) * per_channels), line = int((place + 0.5f) * per_width);
        int y = line * p.dilation[0], x = (place - line * p.kernel[1]) * p.dilation[1];
        int shift = (y * p.input[1] + x) * p.channels + k - place * p.channels;
        unsigned height = k < depth ? p.input[0] : 0, width = p.input[1];
        UNROLL for (int i = 0; i < COUNT; i++) {
            bool valid = unsigned(top[i] + y) < height && unsigned(left[i] + x) < width;
            use(i, origin + (valid ? corner[i] + shift : 0), valid);
        }
    }

    DEVICE void copy(int k, char *target) const {
        visit(k, [&](int i, const T *source, bool valid) {
            copy_start(target + i * SPACING * SLICE_BYTES, source, valid);
        });
    }
};
