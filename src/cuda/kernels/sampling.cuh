// Reading images at fractional coordinates, by the rules of ops/sampling.h. A thread makes LANES
// channels of one output pixel.
#pragma once

#include "functions.cuh"

// The two pixels that a sample reads along one axis. An index of -1 counts as zero.
struct Taps {
    int indices[2];
    float weights[2];
};

template <class Input> struct Sampler {
    const SampleArguments &a;
    int64_t item, channel;
    int y, x, count;

    DEVICE Sampler(const SampleArguments &a, int64_t task) : a(a), item(task) {
        channel = peel(item, (a.channels + LANES - 1) / LANES) * LANES;
        x = peel(item, a.output_size[1]), y = peel(item, a.output_size[0]);
        count = lanes_before(a.channels, channel);
    }

    // Calls visit(lane, weighted element) for each corner of a sample.
    template <class Visit>
    DEVICE void read(int64_t image, Taps rows, Taps columns, Visit visit) const {
        const int64_t *strides = a.input.strides;
        const Input *plane =
            global<Input>(a.input.data) + image * strides[0] + channel * strides[1];
        UNROLL for (int corner = 0; corner < 4; corner++) {
            int row = rows.indices[corner / 2], column = columns.indices[corner % 2];
            Lanes<Input> lanes = load_lanes(plane + row * strides[2] + column * strides[3],
                                            strides[1], (row | column) < 0 ? 0 : count);
            float weight = rows.weights[corner / 2] * columns.weights[corner % 2];
            UNROLL for (int i = 0; i < LANES; i++) visit(i, weight * widen(lanes.at[i]));
        }
    }

    template <class Output> DEVICE void write(const Lanes<float> &results) const {
        const int64_t *strides = a.output.strides;
        store_lanes(global<Output>(a.output.data) + item * strides[0] + channel * strides[1] +
                        y * strides[2] + x * strides[3],
                    strides[1], count, results);
    }
};

// ---- GridSample ----

enum Beyond { ZEROS, BORDER, REFLECTION };

template <Beyond BEYOND> DEVICE int pixel_at(int64_t index, int size, bool aligns_corners) {
    if (index >= 0 && index < size) return index;
    if (BEYOND == ZEROS || size == 0) return -1;
    if (BEYOND == BORDER || size == 1) return index < 0 ? 0 : size - 1;
    int64_t period = 2ll * (size - aligns_corners), phase = modulo(index, period);
    return phase < size ? phase : period - phase - !aligns_corners;
}

template <bool NEAREST, Beyond BEYOND>
DEVICE Taps grid_taps(double coordinate, int size, bool aligns_corners) {
    const double FAR = 0x1p50;
    int span = size - aligns_corners;
    double reach = NEAREST ? __fmul_rn(coordinate + 1, span) : (coordinate + 1) * span;
    double x = (reach - !aligns_corners) / 2;
    x = x > -FAR ? lesser(x, FAR) : -FAR;
    int64_t first = NEAREST ? rint(x) : floor(x);
    float share = NEAREST ? 0 : x - first;
    return {{pixel_at<BEYOND>(first, size, aligns_corners),
             NEAREST ? -1 : pixel_at<BEYOND>(first + 1, size, aligns_corners)},
            {1 - share, share}};
}

template <class Input, class Place, class Output, bool NEAREST, Beyond BEYOND>
DEVICE void sample_grid(const SampleArguments &a) {
    await_inputs();
    FOR_EACH(task, a.tasks) {
        Sampler<Input> sampler(a, task);
        const int64_t *strides = a.places.strides;
        const Place *place = global<Place>(a.places.data) + sampler.item * strides[0] +
                             sampler.y * strides[1] + sampler.x * strides[2];
        Lanes<float> sums = {};
        sampler.read(sampler.item,
                     grid_taps<NEAREST, BEYOND>(widen(place[strides[3]]), a.input_size[0], a.flag),
                     grid_taps<NEAREST, BEYOND>(widen(place[0]), a.input_size[1], a.flag),
                     [&](int i, float term) { sums.at[i] += term; });
        sampler.template write<Output>(sums);
    }
}

// ---- RoiAlign ----

// Rounds down to an integer from 0 to the limit. NaN gives 0.
DEVICE int floor_within(double x, int limit) { return x > 0 ? int(lesser<double>(x, limit)) : 0; }

// The samples of one bin along one axis. Those from `first` to `end` - 1 include all on the image.
struct Bin {
    double origin, step;
    int size, count, first = 0, end;

    DEVICE Bin(const SampleArguments &a, int axis, double start, double stop, int index)
        : size(a.input_size[axis]) {
        double shift = a.flag ? 0.5 : 0, narrowest = a.flag ? -INFINITY : 1;
        double low = start * a.scale - shift, high = stop * a.scale - shift;
        double width = fmax(high - low, narrowest) / a.output_size[axis];
        float rough_width = fmaxf(float(high) - float(low), narrowest) / a.output_size[axis];
        end = count = a.samples ? a.samples : floor_within(ceilf(rough_width), 0x7FFFFFFF);
        step = width / greater(count, 1);
        origin = low + index * width + step / 2;
        if (!a.samples)
            first = floor_within((-1 - origin) / step, count),
            end = floor_within((size - origin) / step + 2, count);
    }

    DEVICE Taps taps(int sample) const {
        double x = origin + sample * step;
        if (!(x >= -1 && x <= size && size > 0)) return {{-1, -1}, {}};
        int low = floor_within(x, size - 1);
        float share = x > 0 && low < size - 1 ? x - low : 0;
        return {{low, lesser(low + 1, size - 1)}, {1 - share, share}};
    }
};

template <class Input, class Place, class Output, bool MAXIMUM>
DEVICE void align_regions(const SampleArguments &a) {
    await_inputs();
    FOR_EACH(task, a.tasks) {
        Sampler<Input> sampler(a, task);
        int64_t image = ((int64_t *)a.images)[sampler.item];
        if (image < 0 || image >= a.image_count) {
            report_fault(a.site, image, a.image_count);
            continue;
        }
        auto box = [&](int i) {
            return widen(global<Place>(
                a.places.data)[sampler.item * a.places.strides[0] + i * a.places.strides[1]]);
        };
        Bin down(a, 0, box(1), box(3), sampler.y), along(a, 1, box(0), box(2), sampler.x);
        int64_t count = (int64_t)down.count * along.count;
        bool sees_all = count > 0 && down.end - down.first == down.count &&
                        along.end - along.first == along.count;
        Lanes<float> results;
        UNROLL for (float &result : results.at) result = MAXIMUM && sees_all ? -INFINITY : 0;
        for (int i = down.first; i < down.end; i++)
            for (int j = along.first; j < along.end; j++)
                sampler.read(image, down.taps(i), along.taps(j), [&](int lane, float term) {
                    float &result = results.at[lane];
                    result = MAXIMUM ? fmaxf(result, term) : result + term;
                });
        UNROLL for (float &result : results.at) result /= MAXIMUM ? 1 : greater<int64_t>(count, 1);
        sampler.template write<Output>(results);
    }
}
