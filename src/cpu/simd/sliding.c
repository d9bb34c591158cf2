// Windows that slide along one row of a channels-last image, each channel on its own: depthwise
// convolution and pooling.
#include "cpu/simd/epilogue.h"

#include <float.h>

typedef enum { WEIGHTED_SUM, LARGEST, MEAN } Combination;

// A patch is this many pixels by vectors of channels, or one pixel at the row's edges.
enum { PATCH_PIXELS = 4, PATCH_VECTORS = VECTOR_REGISTERS / 8 };

typedef struct {
    const SlidingRow *row;
    const float *panels;
    int64_t panel_stride, member_stride;
    const Epilogue *epilogue;
    Activation activation;
    int64_t counted_rows;
    bool count_padding;
} Job;

typedef struct {
    int64_t pixel, channel;
    TapRange taps;
} Patch;

#define FOR_EACH_RESULT(p, v) \
    UNROLLED for (int p = 0; p < pixels; p++) UNROLLED for (int v = 0; v < vectors; v++)

INLINE Vector finish(Combination combination, const Job *job, Patch patch, Vector result,
                     int64_t pixel, int64_t channel, int64_t lanes) {
    const WindowAxis *across = &job->row->across;
    if (combination == LARGEST)
        return job->row->rows && patch.taps.end > patch.taps.first ? result
                                                                   : vector_broadcast(-FLT_MAX);
    if (combination == MEAN) {
        TapRange counted = patch.taps;
        if (job->count_padding)
            counted = taps_within(across, patch.pixel, -across->pad_before,
                                  across->input + across->pad_after);
        return result / (float)maximum(job->counted_rows * (counted.end - counted.first), 1);
    }
    const Epilogue *epilogue = job->epilogue;
    if (epilogue->residual)
        result +=
            load_lanes(epilogue->residual + pixel * epilogue->residual_stride + channel, lanes);
    return vector_clamp(result, job->activation.low, job->activation.high);
}

// A channel's weight for the first tap.
INLINE const float *weights_of(const Job *job, int64_t channel) {
    return job->panels + (uint64_t)channel / PANEL * job->panel_stride + (uint64_t)channel % PANEL;
}

INLINE int64_t row_offset(const SlidingRow *row, int64_t y) {
    int64_t offset = y * row->row_stride;
    return offset >= row->ring_end ? offset - row->ring_size : offset;
}

INLINE void slide_patch(Combination combination, const Job *job, Patch patch, int pixels,
                        int vectors, int64_t lanes) {
    const SlidingRow *row = job->row;
    const WindowAxis *across = &row->across;
    Vector results[PATCH_PIXELS][PATCH_VECTORS];
    FOR_EACH_RESULT (p, v) {
        results[p][v] = vector_broadcast(combination == LARGEST ? -INFINITY : 0);
        if (combination == WEIGHTED_SUM && job->epilogue->bias)
            results[p][v] = load_lanes(job->epilogue->bias + patch.channel + v * LANES, lanes);
    }
    const int64_t pixel_step = across->stride * row->pixel_stride;
    const int64_t tap_step = across->dilation * row->pixel_stride;
    const int64_t start =
        patch.pixel * pixel_step - across->pad_before * row->pixel_stride + patch.channel;
    for (int64_t y = 0; y < row->rows; y++)
        for (int64_t tap = patch.taps.first; tap < patch.taps.end; tap++) {
            const float *input = row->input + (row_offset(row, y) + start + tap * tap_step);
            int64_t weights = (y * across->kernel + tap) * PANEL;
            FOR_EACH_RESULT (p, v) {
                Vector x = load_lanes(input + p * pixel_step + v * LANES, lanes),
                       *result = &results[p][v];
                if (combination == LARGEST) *result = vector_max_or_nan(*result, x);
                else if (combination == MEAN) *result += x;
                else
                    *result = vector_fma(
                        x, vector_load(weights_of(job, patch.channel + v * LANES) + weights),
                        *result);
            }
        }
    FOR_EACH_RESULT (p, v)
        results[p][v] = finish(combination, job, patch, results[p][v], patch.pixel + p,
                               patch.channel + v * LANES, lanes);
    const int64_t stride = row->output_stride;
    float *output = row->output + patch.pixel * stride + patch.channel;
    FOR_EACH_RESULT (p, v) store_lanes(output + p * stride + v * LANES, results[p][v], lanes);
}

INLINE void slide_channels(Combination combination, const Job *job, Patch patch, int pixels) {
    const int64_t channels = job->row->channels;
    for (; patch.channel + PATCH_VECTORS * LANES <= channels;
         patch.channel += PATCH_VECTORS * LANES)
        slide_patch(combination, job, patch, pixels, PATCH_VECTORS, LANES);
    if (PATCH_VECTORS > 2 && patch.channel + 2 * LANES <= channels) {
        slide_patch(combination, job, patch, pixels, 2, LANES);
        patch.channel += 2 * LANES;
    }
    for (; patch.channel < channels; patch.channel += LANES)
        slide_patch(combination, job, patch, pixels, 1, minimum(channels - patch.channel, LANES));
}

INLINE void slide(Combination combination, const Job *job) {
    const WindowAxis *across = &job->row->across;
    for (int64_t pixel = 0; pixel < across->output;) {
        Patch patch = {pixel, 0, taps_within(across, pixel, 0, across->input)};
        int64_t last = pixel + PATCH_PIXELS - 1;
        if (patch.taps.first == 0 && last < across->output &&
            taps_within(across, last, 0, across->input).end == across->kernel) {
            slide_channels(combination, job, patch, PATCH_PIXELS);
            pixel += PATCH_PIXELS;
        } else {
            slide_channels(combination, job, patch, 1);
            pixel++;
        }
    }
}

// ---- The usual depthwise filters ----

// With the filter's width and stride known, a strip of outputs loads each input once for all the
// taps that meet it. Seven divides the width of most images.
enum { STRIP = 7, WIDEST_FILTER = 7 };

typedef struct {
    int64_t start;   // Of its first input, in a row.
    uint32_t inside; // A bit for each of its inputs that is no padding.
    int64_t count;
    const float *residual;
    float *output;
} Strip;

// How a vector of outputs finds its inputs.
typedef enum { OWN_CHANNELS, WIDE_GROUPS, NARROW_GROUPS } Grouping;

typedef struct {
    int width, stride;
    Grouping grouping;
} Filter;

// For each lane, the member of its group.
INLINE Vector load_members(Grouping grouping, const float *input, Mask members, int64_t lanes) {
#if LANES > 4
    if (grouping == NARROW_GROUPS) return vector_spread(load_lanes(input, lanes), members);
#endif
    (void)members;
    return grouping == OWN_CHANNELS ? load_lanes(input, lanes) : vector_broadcast(*input);
}

// One row of the window, and one member of the group.
INLINE void add_taps(const SlidingRow *row, Filter filter, uint32_t inside, ptrdiff_t at,
                     const float *taps, Mask members, int64_t lanes, Vector sums[STRIP]) {
    const int width = filter.width, stride = filter.stride;
    Vector weights[WIDEST_FILTER];
    UNROLLED for (int tap = 0; tap < width; tap++) weights[tap] = vector_load(taps + tap * PANEL);
    _Pragma("GCC unroll 19") for (int x = 0; x < (STRIP - 1) * stride + width; x++) {
        if (__builtin_expect(inside >> x & 1, true)) {
            Vector value = load_members(filter.grouping, row->input + at, members, lanes);
            UNROLLED
            for (int p = 0; p < STRIP; p++)
                if (x >= p * stride && x < p * stride + width)
                    sums[p] = vector_fma(value, weights[x - p * stride], sums[p]);
        }
        at += row->pixel_stride;
        HIDE(at);
    }
}

INLINE void convolve_strip(const Job *job, Strip strip, Filter filter, int64_t channel,
                           int64_t lanes) {
    const SlidingRow *row = job->row;
    const Epilogue *epilogue = job->epilogue;
    Vector sums[STRIP];
    Vector bias = epilogue->bias ? load_lanes(epilogue->bias + channel, lanes) : vector_zero();
    UNROLLED for (int p = 0; p < STRIP; p++) sums[p] = bias;
    const int32_t group = filter.grouping == OWN_CHANNELS ? 1 : (int32_t)row->group;
    const float *taps = weights_of(job, channel);
    for (int64_t y = 0; y < row->rows; y++, taps += filter.width * PANEL)
        for (int32_t member = 0; member < group; member++) {
            int64_t source = filter.grouping == WIDE_GROUPS ? (channel & -group) + member : channel;
            HIDE(strip.inside);
            add_taps(row, filter, strip.inside, row_offset(row, y) + strip.start + source,
                     taps + member * job->member_stride, (lane_numbers() & -group) + member, lanes,
                     sums);
        }
    ptrdiff_t at = channel;
    UNROLLED
    for (int p = 0; p < STRIP; p++) {
        if (p == strip.count) break;
        if (__builtin_expect(strip.residual != NULL, false))
            sums[p] += load_lanes(strip.residual + p * epilogue->residual_stride + channel, lanes);
        store_lanes(strip.output + at,
                    vector_clamp(sums[p], job->activation.low, job->activation.high), lanes);
        at += row->output_stride;
        HIDE(at);
    }
}

INLINE void convolve_row(const Job *given, Filter filter) {
    // Copies, which the stores cannot change.
    const SlidingRow row = *given->row;
    const Epilogue epilogue = *given->epilogue;
    Job job = *given;
    job.row = &row;
    job.epilogue = &epilogue;
    for (int64_t pixel = 0; pixel < row.across.output; pixel += STRIP) {
        int64_t first = pixel * filter.stride - row.across.pad_before;
        int64_t low = clamp(-first, 0, 31), high = clamp(row.across.input - first, 0, 31);
        Strip strip = {
            first * row.pixel_stride, ~0u << low & ~(~0u << high), row.across.output - pixel,
            epilogue.residual ? epilogue.residual + pixel * epilogue.residual_stride : NULL,
            row.output + pixel * row.output_stride};
        FOR_EACH_VECTOR(row.channels, convolve_strip(&job, strip, filter, i, lanes));
    }
}

#define EACH_FILTER(X)    \
    X(3, 1, OWN_CHANNELS) \
    X(3, 2, OWN_CHANNELS) \
    X(5, 1, OWN_CHANNELS) \
    X(5, 2, OWN_CHANNELS) \
    X(7, 1, OWN_CHANNELS) \
    X(3, 1, WIDE_GROUPS) X(3, 2, WIDE_GROUPS) X(3, 1, NARROW_GROUPS) X(3, 2, NARROW_GROUPS)
#define DEFINE_FILTER(width, stride, grouping)                              \
    static void filter_##width##_by_##stride##_##grouping(const Job *job) { \
        convolve_row(job, (Filter){width, stride, grouping});               \
    }
#define LIST_FILTER(width, stride, grouping) \
    [width][stride][grouping] = filter_##width##_by_##stride##_##grouping,

EACH_FILTER(DEFINE_FILTER)
static void (*const filters[WIDEST_FILTER + 1][3][3])(const Job *) = {EACH_FILTER(LIST_FILTER)};

static void depthwise(const SlidingRow *row, const float *panels, int64_t panel_stride,
                      const Epilogue *epilogue) {
    Job job = {.row = row,
               .panels = panels,
               .panel_stride = panel_stride,
               .member_stride = panel_stride >> __builtin_ctzll((uint64_t)row->group),
               .epilogue = epilogue,
               .activation = activation_of(&epilogue->activation)};
    const WindowAxis *across = &row->across;
    bool usual = across->kernel <= WIDEST_FILTER && across->stride <= 2 && across->dilation == 1;
    Grouping grouping = row->group == 1      ? OWN_CHANNELS
                        : row->group < LANES ? NARROW_GROUPS
                                             : WIDE_GROUPS;
    if (usual && filters[across->kernel][across->stride][grouping])
        filters[across->kernel][across->stride][grouping](&job);
    else slide(WEIGHTED_SUM, &job);
    activate_rows(job.activation.afterwards, &epilogue->activation, row->output, across->output,
                  row->channels, row->output_stride);
}

// ---- Pooling ----

static void max_pool(const SlidingRow *row) { slide(LARGEST, &(Job){.row = row}); }

static void average_pool(const SlidingRow *row, int64_t counted_rows, bool count_padding) {
    slide(MEAN, &(Job){.row = row, .counted_rows = counted_rows, .count_padding = count_padding});
}

const SlidingKernels FOR_THIS_SET(sliding) = {depthwise, max_pool, average_pool};
