// The statistics of a group normalisation, for images whose channels are dense. A group's elements
// lie far apart there, so they are first summed up by channel, in parts.
#pragma once

#include "common.cuh"

// Of some numbers: their mean, and the sum of their squared distances from it.
struct alignas(8) Moments {
    float mean, spread;
};

// A part has every a.parts-th pixel.
DEVICE float pixels_in(const GroupArguments &a, int64_t part) {
    int64_t count = a.pixels - part + a.parts - 1;
    peel(count, a.parts);
    return count;
}

// A thread takes LANES channels of one part. Measuring from its first pixel keeps the squares
// small.
template <class T> DEVICE void channel_moments(const GroupArguments &a) {
    int64_t sets = (a.channels + LANES - 1) / LANES, pitch = a.input.strides[2];
    await_inputs();
    FOR_EACH(task, a.images * a.parts * sets) {
        int64_t line = task, channel = peel(line, sets) * LANES;
        int64_t image = line, part = peel(image, a.parts);
        int count = lanes_before(a.channels, channel);
        const T *input = global<T>(a.input.data) + image * a.input.strides[0] + channel;
        Lanes<T> origin = load_lanes(input + part * pitch, 1, count);
        Lanes<float> sums = {}, squares = {};
#pragma unroll 4
        for (int64_t pixel = part + a.parts; pixel < a.pixels; pixel += a.parts) {
            Lanes<T> lanes = load_lanes(input + pixel * pitch, 1, count);
            UNROLL for (int i = 0; i < LANES; i++) {
                float distance = widen(lanes.at[i]) - widen(origin.at[i]);
                sums.at[i] += distance, squares.at[i] += distance * distance;
            }
        }
        Moments *moments = global<Moments>(a.moments) + (image * a.channels + channel) * a.parts;
        float pixels = pixels_in(a, part);
        UNROLL for (int i = 0; i < LANES; i++) {
            float offset = sums.at[i] / pixels;
            if (i < count)
                moments[i * a.parts + part] = {widen(origin.at[i]) + offset,
                                               squares.at[i] - offset * sums.at[i]};
        }
    }
}

// A block for each group, which gives each of its channels a factor and a shift.
template <class Scale, class Bias, int THREADS> DEVICE void group_factors(const GroupArguments &a) {
    int64_t width = a.channels / a.groups;
    await_inputs();
    for (int64_t group = blockIdx.x; group < a.images * a.groups; group += gridDim.x) {
        const Moments *moments = global<Moments>(a.moments) + group * width * a.parts;
        auto average = [&](auto term) {
            float total = 0;
            for (int64_t i = threadIdx.x; i < width * a.parts; i += THREADS) {
                int64_t channel = i;
                total += term(moments[i], pixels_in(a, peel(channel, a.parts)));
            }
            return across<THREADS>(total, Sum()) / float(width * a.pixels);
        };
        float mean = average([](Moments part, float pixels) { return part.mean * pixels; });
        float variance = average([&](Moments part, float pixels) {
            return part.spread + pixels * (part.mean - mean) * (part.mean - mean);
        });
        for (int64_t i = threadIdx.x; i < width; i += THREADS) {
            int64_t channel = group % a.groups * width + i;
            float factor = rsqrt(variance + a.epsilon) * widen(global<Scale>(a.scale)[channel]);
            global<float>(a.factors)[group * width + i] = factor;
            global<float>(a.shifts)[group * width + i] =
                widen(global<Bias>(a.bias)[channel]) - mean * factor;
        }
    }
}
