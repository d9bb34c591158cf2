// Which convolutions take Winograd's method, and their weights to and from its form.
#include "cpu/packing.h"
#include "cpu/winograd.h"
#include "ops/convolution.h"

#include <math.h>

enum {
    LEAST_CHANNELS = 16, // With fewer, the transforms cost more than they save.
    LEAST_FILTERS = 16,
    // Pairs of channels, beyond which an image of unknown size is likely to be small.
    LARGE_WEIGHTS = 65536,
};

static const char *const packing_names[] = {[2] = "winograd tiles of 2",
                                            [4] = "winograd tiles of 4"};

static bool all_ones(Integers list) {
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i] != 1) return false;
    return true;
}

int winograd_size_of(const char *name) {
    for (int size = 2; name && size <= 4; size += 2)
        if (text_equal(name, packing_names[size])) return size;
    return 0;
}

// Compares the multiplications for one pair of channels, the transforms counting as a third more.
// Reading a weight costs as much as using it for the least number of tiles.
static int cheapest_size(const Shape *output, Integers dilations) {
    double images = dim_is_integer(output->dims[0]) ? (double)output->dims[0].number : 1;
    double pixels = images * (double)output->dims[2].number * (double)output->dims[3].number;
    double least = 9 * fmax(pixels, WINOGRAD_LEAST_TILES);
    int best = 0;
    for (int size = 2; size <= 4; size += 2) {
        double tiles = images;
        for (size_t axis = 0; axis < 2; axis++)
            tiles *= (double)winograd_tiles(output->dims[2 + axis].number, size,
                                            axis < dilations.count ? dilations.items[axis] : 1);
        double cost = fmax(tiles, WINOGRAD_LEAST_TILES) * winograd_positions(size) * 4 / 3;
        if (cost < least) least = cost, best = size;
    }
    return best;
}

// The tile's size, or zero if the method does not suit the node.
static int choose_size(const Node *node) {
    const Conv *conv = node->attributes;
    const Value *weights = node->inputs[CONV_WEIGHTS];
    const Dim *dims = weights->shape.dims;
    if (!cpu_accepts_floats(node) || !value_is_constant(weights) || weights->shape.rank != 4 ||
        !dim_is(dims[2], 3) || !dim_is(dims[3], 3) || conv->group != 1 ||
        !all_ones(conv->window.strides) || dims[1].number < LEAST_CHANNELS ||
        dims[0].number < LEAST_FILTERS)
        return 0;
    if (!weights->constant) return winograd_size_of(weights->packing);

    const Shape *output = &node->outputs[0]->shape;
    Integers dilations = conv->window.dilations;
    if (output->rank != 4 || !dim_is_integer(output->dims[2]) || !dim_is_integer(output->dims[3])) {
        bool dilated = !all_ones(dilations);
        if (dilated && (dilations.items[0] > 4 || dilations.items[dilations.count - 1] > 4))
            return 0;
        return dims[0].number * dims[1].number <= LARGE_WEIGHTS && !dilated ? 4 : 2;
    }
    return cheapest_size(output, dilations);
}

bool winograd_accepts(const Node *node) { return choose_size(node) > 0; }

typedef struct {
    const Kernels *kernels;
    const Tensor *weights;
    int size;
    float *target;
} Transforming;

// The layout is [position][panel of filters][channel][PANEL].
static void transform_panel(const void *argument, int64_t panel, int thread) {
    (void)thread;
    enum { CHANNELS_AT_ONCE = 32 };
    const Transforming *job = argument;
    int64_t filters = job->weights->dims[0], channels = job->weights->dims[1],
            first = panel * PANEL;
    float taps[CHANNELS_AT_ONCE * 9 * PANEL];
    for (int64_t channel = 0; channel < channels; channel += CHANNELS_AT_ONCE) {
        int64_t count = minimum(channels - channel, CHANNELS_AT_ONCE);
        const char *source =
            (const char *)job->weights->data + (first * channels + channel) * 9 * 4;
        job->kernels->gemm->pack(
            &(Matrix){source, 9 * count, minimum(filters - first, PANEL), 1, 9 * channels}, taps,
            0);
        job->kernels->winograd->filters(job->size, taps, count,
                                        job->target + first * channels + channel * PANEL,
                                        round_up(filters, PANEL) * channels);
    }
}

static void fill_transformed(const Filling *filling) {
    Transforming job = {filling->cpu->kernels, &filling->weight->constant->tensor,
                        choose_size(filling->node), filling->target};
    pool_run(filling->cpu->backend.threads, divide_up(job.weights->dims[0], PANEL), transform_panel,
             &job);
}

Status winograd_prepare(Cpu *cpu, Graph *graph, Node *node, Error *error) {
    const Dim *dims = node->inputs[CONV_WEIGHTS]->shape.dims;
    int size = choose_size(node);
    Packing packing = {packing_names[size],
                       panels_size(dims[1].number * winograd_positions(size), dims[0].number),
                       fill_transformed};
    return cpu_pack(cpu, graph, node, CONV_WEIGHTS, &packing, error);
}

// One of three taps from a transformed line: the ends stand alone, and the middle is what tells the
// first pair of points apart.
static double restore_tap(int size, const double *line, int tap) {
    const double a = WINOGRAD_A, b = WINOGRAD_B;
    if (tap == 0) return line[0] * (size == 2 ? -1 : a * a * b * b);
    return tap == 2 ? line[size + 1] : (line[1] - line[2]) * (size == 2 ? 1 : a * (a * a - b * b));
}

void winograd_unpack(int size, const float *packed, const Tensor *weights) {
    int64_t channels = weights->dims[1], stride = round_up(weights->dims[0], PANEL) * channels;
    float *target = weights->data;
    for (int64_t pair = 0; pair < weights->count / 9; pair++, target += 9) {
        int64_t filter = pair / channels;
        const float *next =
            packed + (filter / PANEL * channels + pair % channels) * PANEL + filter % PANEL;
        double line[MAX_WINOGRAD_SPAN] = {0}, columns[3][MAX_WINOGRAD_SPAN] = {{0}};
        for (int y = 0; y < size + 2; y++) {
            for (int x = 0; x < size + 2; x++, next += stride) line[x] = *next;
            for (int x = 0; x < 3; x++) columns[x][y] = restore_tap(size, line, x);
        }
        for (int tap = 0; tap < 9; tap++)
            target[tap] = (float)restore_tap(size, columns[tap % 3], tap / 3);
    }
}
