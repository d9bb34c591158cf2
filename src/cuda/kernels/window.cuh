// Poolings, resampling, and the convolutions that the libraries cannot do.
#pragma once

#include "reduce.cuh"

// One output pixel of one image.
template <int SPATIAL> struct Pixel {
    int at[SPATIAL];
    int64_t image;

    DEVICE Pixel(const WindowArguments &a, int64_t position) {
        UNROLL for (int i = SPATIAL - 1; i >= 0; i--) at[i] = peel(position, a.axes[i].output);
        image = position;
    }

    template <class T> DEVICE T *in(const Strided &operand, int64_t channel) const {
        int64_t offset = image * operand.strides[0] + channel * operand.strides[1];
        UNROLL for (int i = 0; i < SPATIAL; i++) offset += at[i] * operand.strides[2 + i];
        return global<T>(operand.data) + offset;
    }

    // Calls visit(offset in the input, offset in `second`, whether it lies on the input) for each
    // place of the window. The second offset is the place's in the kernel, or with BY_INPUT in the
    // input.
    template <bool TRANSPOSED, bool BY_INPUT, int AXIS = 0, class Visit>
    DEVICE void slide(const WindowArguments &a, const int64_t *second, Visit visit,
                      int64_t from = 0, int64_t other = 0, bool inside = true) const {
        if constexpr (AXIS == SPATIAL) {
            visit(from, other, inside);
        } else {
            const Slide axis = a.axes[AXIS];
#pragma unroll 3
            for (int k = 0; k < axis.kernel; k++) {
                int place = at[AXIS] * axis.stride - axis.pad_before + k * axis.dilation;
                if constexpr (TRANSPOSED) {
                    place = at[AXIS] + axis.pad_before - k * axis.dilation;
                    place = place % axis.stride ? -1 : place / axis.stride;
                }

                slide<TRANSPOSED, BY_INPUT, AXIS + 1>(
                    a, second, visit, from + place * a.input.strides[2 + AXIS],
                    other + (BY_INPUT ? place : k) * second[2 + AXIS],
                    inside && unsigned(place) < unsigned(axis.input));
            }
        }
    }

    // How many places of the window lie on the input or its padding.
    DEVICE int padded_count(const WindowArguments &a) const {
        int count = 1;
        UNROLL for (int i = 0; i < SPATIAL; i++) {
            const Slide &axis = a.axes[i];
            int room = axis.input + axis.pad_after + axis.pad_before - at[i] * axis.stride;
            count *= lesser((room + axis.dilation - 1) / axis.dilation, axis.kernel);
        }
        return count;
    }
};

enum Pooling { MAXIMUM, MAXIMUM_WITH_INDICES, AVERAGE, NORM };

// A thread takes LANES channels. The weights have no data: their strides number the input's
// elements, for the indices.
template <Pooling KIND, class Input, class Output, int SPATIAL, bool ALIGNED>
DEVICE void pool(const WindowArguments &a) {
    typedef Math<Input> M;
    int64_t sets = (a.channels + LANES - 1) / LANES;
    await_inputs();
    FOR_EACH(task, a.images * a.pixels * sets) {
        int64_t position = task, channel = peel(position, sets) * LANES;
        Pixel<SPATIAL> pixel(a, position);
        int count = lanes_before(a.channels, channel), seen = 0;
        const Input *input = global<Input>(a.input.data) + pixel.image * a.input.strides[0] +
                             channel * a.input.strides[1];
        Lanes<M> results = {};
        Lanes<int64_t> best = {};
        constexpr bool IS_QUICK = KIND == MAXIMUM && is_same<M, float>;
        if constexpr (IS_QUICK) UNROLL for (M &result : results.at) result = -INFINITY;
        pixel.template slide<false, true>(
            a, a.weights.strides, [&](int64_t from, int64_t number, bool inside) {
                Lanes<Input> lanes =
                    load_lanes<ALIGNED>(input + from, a.input.strides[1], inside ? count : 0);
                UNROLL for (int i = 0; i < LANES; i++) {
                    M x = widen(lanes.at[i]), &result = results.at[i];
                    if constexpr (KIND == AVERAGE) result += x;
                    else if constexpr (KIND == NORM) result += power(fabs(x), a.power);
                    else if constexpr (IS_QUICK)
                        result = larger_or_nan(result, inside ? x : -INFINITY);
                    else if (inside && (!seen || (!(x <= result) && result == result)))
                        result = x, best.at[i] = number;
                }
                seen += inside;
            });
        UNROLL for (int i = 0; i < LANES; i++) {
            M &result = results.at[i];
            if constexpr (KIND == AVERAGE)
                result *= seen ? 1 / M(a.count_include_pad ? pixel.padded_count(a) : seen) : 0;
            else if constexpr (KIND == NORM) result = pow(result, 1 / M(a.power));
            else if (!seen) result = M(a.lowest);
            best.at[i] = seen ? best.at[i] + pixel.image * a.weights.strides[0] +
                                    (channel + i) * a.weights.strides[1]
                              : -1;
        }
        store_lanes<ALIGNED>(pixel.template in<Output>(a.output, channel), a.output.strides[1],
                             count, results);
        if constexpr (KIND == MAXIMUM_WITH_INDICES)
            store_lanes(pixel.template in<int64_t>(a.indices, channel), a.indices.strides[1], count,
                        best);
    }
}

// The usual pooling of a network, quicker by never converting: all windows touch the image, whose
// 16-bit channels are dense and come in whole sets of lanes.
template <class T> DEVICE void largest_pixels(const WindowArguments &a) {
    const Slide down = a.axes[0], along = a.axes[1];
    const int64_t sets = a.channels / LANES, line = a.input.strides[2], step = a.input.strides[3];
    await_inputs();
    FOR_EACH(task, a.images * a.pixels * sets) {
        int64_t position = task, channel = peel(position, sets) * LANES;
        Pixel<2> pixel(a, position);
        const T *input = global<T>(a.input.data) + pixel.image * a.input.strides[0] + channel;
        // A place in the padding repeats the nearest pixel, which is in the window too.
        auto row = [&](int i) {
            return input +
                   clamped(pixel.at[0] * down.stride - down.pad_before + i, 0, down.input - 1) *
                       line;
        };
        auto column = [&](int j) {
            return clamped(pixel.at[1] * along.stride - along.pad_before + j, 0, along.input - 1) *
                   step;
        };
        Words<T> largest = *(const Words<T> *)(row(0) + column(0));
        for (int top = 0; top < down.kernel; top += 3)
            for (int left = 0; left < along.kernel; left += 3) UNROLL for (int i = 0; i < 9; i++) {
                    Words<T> words;
                    move_whole<T>(row(lesser(top + i / 3, down.kernel - 1)) +
                                      column(lesser(left + i % 3, along.kernel - 1)),
                                  &words);
                    UNROLL for (int j = 0; j < LANES / 2; j++) largest.at[j] =
                        larger_pair_or_nan<is_same<T, bfloat>>(largest.at[j], words.at[j]);
                }
        move_whole<T>(&largest, pixel.template in<T>(a.output, channel));
    }
}

// A thread for each element of the output.
template <class Input, class Weight, class Output, int SPATIAL, bool TRANSPOSED>
DEVICE void plain_convolution(const WindowArguments &a) {
    typedef Math<Output> M;
    await_inputs();
    M input_zero = a.input_zero ? widen(*(Input *)a.input_zero) : 0;
    FOR_EACH(task, a.images * a.pixels * a.channels) {
        int64_t position = task, channel = peel(position, a.channels), group = channel;
        int64_t within = peel(group, a.group_outputs), first_input = group * a.group_inputs;
        Pixel<SPATIAL> pixel(a, position);
        const int64_t *strides = a.weights.strides;
        const Input *input = global<Input>(a.input.data) + pixel.image * a.input.strides[0] +
                             first_input * a.input.strides[1];
        const Weight *weights =
            global<Weight>(a.weights.data) +
            (TRANSPOSED ? first_input * strides[0] + within * strides[1] : channel * strides[0]);
        M zero = a.weights_zero ? widen(((Weight *)a.weights_zero)[channel * a.weights_zero_stride])
                                : 0,
          sum = 0;
        pixel.template slide<TRANSPOSED, false>(
            a, strides, [&](int64_t from, int64_t place, bool inside) {
                for (int64_t i = 0; inside && i < a.group_inputs; i++)
                    sum += (widen(input[from + i * a.input.strides[1]]) - input_zero) *
                           (widen(weights[place + i * strides[!TRANSPOSED]]) - zero);
            });
        *pixel.template in<Output>(a.output, channel) = convert<Output>(sum);
    }
}

// Without weights it copies the first tap, which suits any type.
template <class Input, class Weight, class Output, bool IN_LANES>
DEVICE void resample(const ResampleArguments &a) {
    await_inputs();
    FOR_EACH(position, a.mapping.extent.count) {
        int64_t first = 0, stride = a.mapping.input.strides[a.axis];
        Mapped<Input, Output, IN_LANES> place(a.mapping, position, [&](int axis, int64_t index) {
            if (axis == a.axis) first = index * a.taps;
            return axis == a.axis ? 0 : index;
        });
        const int64_t *indices = global<int64_t>(a.indices) + first;
        if (indices[0] < 0) {
            place.fill(a.filler);
        } else if constexpr (is_present<Weight>) {
            Lanes<Weight> sums = {};
            for (int tap = 0; tap < a.taps; tap++) {
                Weight weight = global<Weight>(a.weights)[first + tap];
                if (weight == 0) continue;
                Lanes<Input> lanes = place.load(indices[tap] * stride);
                UNROLL for (int i = 0; i < LANES; i++) sums.at[i] += weight * widen(lanes.at[i]);
            }
            place.store(sums);
        } else {
            place.store(place.load(indices[0] * stride));
        }
    }
}
