// 3x3 convolutions by Winograd's method, which needs a quarter of the multiplications with tiles of
// four outputs each way, and under half with tiles of two. The price is weights four times (or 1.8
// times) as large, so small images take the smaller tile and tiny ones none.
#include "cpu/convolution.h"
#include "cpu/packing.h"

enum {
    LEAST_CHANNELS = 32, // With fewer, the transforms cost more than they save.
    LEAST_FILTERS = 16,
    LEAST_TILES = 12, // With fewer, reading the weights does.
    LARGE_WEIGHTS =
        65536,         // Pairs of channels, beyond which an image of unknown size is likely small.
    SLICE = 4 * PANEL, // Filters whose products are transformed back together.
};

static const char *const packing_names[] = {[2] = "winograd tiles of 2",
                                            [4] = "winograd tiles of 4"};

static int positions_of(int size) { return (size + 2) * (size + 2); }

// ---- Choosing and packing ----

static bool all_ones(Integers list) {
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i] != 1) return false;
    return true;
}

static int size_of_packing(const char *name) {
    for (int size = 2; name && size <= 4; size += 2)
        if (text_equal(name, packing_names[size])) return size;
    return 0;
}

// The tile's size, or zero if the method does not suit the node.
static int choose_size(const Node *node) {
    const Conv *conv = node->attributes;
    const Value *weights = node->inputs[CONV_WEIGHTS];
    const Dim *dims = weights->shape.dims;
    if (!cpu_accepts_floats(node) || !is_weight(weights) || weights->shape.rank != 4 ||
        !dim_is(dims[2], 3) || !dim_is(dims[3], 3) || conv->group != 1 ||
        !all_ones(conv->window.strides) || !all_ones(conv->window.dilations) ||
        dims[1].number < LEAST_CHANNELS || dims[0].number < LEAST_FILTERS)
        return 0;
    if (!weights->constant) return size_of_packing(weights->packing);

    const Shape *output = &node->outputs[0]->shape;
    if (output->rank != 4 || !dim_is_integer(output->dims[2]) || !dim_is_integer(output->dims[3]))
        return dims[0].number * dims[1].number <= LARGE_WEIGHTS ? 4 : 2;
    int64_t images = dim_is_integer(output->dims[0]) ? output->dims[0].number : 1;
    for (int size = 4; size >= 2; size -= 2)
        if (images * divide_up(output->dims[2].number, size) *
                divide_up(output->dims[3].number, size) >=
            LEAST_TILES)
            return size;
    return 0;
}

static bool accepts(const Node *node) { return choose_size(node) > 0; }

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

static void fill_transformed(const Cpu *cpu, const Node *node, const Value *weights, void *target) {
    Transforming job = {cpu->kernels, &weights->constant->tensor, choose_size(node), target};
    pool_run(cpu->backend.threads, divide_up(job.weights->dims[0], PANEL), transform_panel, &job);
}

static Status prepare(Cpu *cpu, Graph *graph, Node *node, Error *error) {
    const Dim *dims = node->inputs[CONV_WEIGHTS]->shape.dims;
    int size = choose_size(node);
    Packing packing = {packing_names[size],
                       panels_size(dims[1].number * positions_of(size), dims[0].number),
                       fill_transformed};
    return cpu_pack(cpu, graph, node, CONV_WEIGHTS, &packing, error);
}

// ---- Running ----

// A task takes a block of tiles and a range of filters.
typedef struct {
    const Kernels *kernels;
    int size;
    ImageRows image;
    const float *weights, *zeros;
    Epilogue epilogue;
    int64_t filters, tiles_down, tiles_across, tiles;
    int64_t blocks, ranges, range_filters;
    int64_t input_stride, product_stride; // From one position to the next, in the scratch.
} Winograd;

typedef struct {
    int64_t image, y, x; // Of its first output.
} Place;

static Place place_of(const Winograd *step, int64_t tile) {
    int64_t row = tile / step->tiles_across;
    return (Place){row / step->tiles_down, row % step->tiles_down * step->size,
                   tile % step->tiles_across * step->size};
}

static void transform_input(const Winograd *step, Place place, float *transformed) {
    const ImageRows *image = &step->image;
    const WindowAxis *down = &image->down, *across = &image->first.across;
    const float *pixels[MAX_WINOGRAD_SPAN * MAX_WINOGRAD_SPAN], **next = pixels;
    const float *input = image->input + place.image * image->image_stride;
    int64_t top = place.y - down->pad_before, left = place.x - across->pad_before;
    for (int64_t y = top; y < top + step->size + 2; y++)
        for (int64_t x = left; x < left + step->size + 2; x++) {
            bool inside =
                (uint64_t)y < (uint64_t)down->input && (uint64_t)x < (uint64_t)across->input;
            *next++ = inside ? input + y * image->row_stride + x * image->first.pixel_stride
                             : step->zeros;
        }
    step->kernels->winograd->input(step->size, pixels, image->first.channels, transformed,
                                   step->input_stride);
}

static void transform_output(const Winograd *step, Place place, int64_t filter, int64_t count,
                             const float *products) {
    int64_t height = step->image.down.output, width = step->image.first.across.output;
    int64_t pixel = (place.image * height + place.y) * width + place.x;
    WinogradTarget target = {.output = step->image.output + pixel * step->filters + filter,
                             .rows = minimum(height - place.y, step->size),
                             .columns = minimum(width - place.x, step->size),
                             .row_pixels = width,
                             .pixel_stride = step->filters,
                             .epilogue = step->epilogue};
    if (target.epilogue.bias) target.epilogue.bias += filter;
    if (target.epilogue.residual)
        target.epilogue.residual += pixel * target.epilogue.residual_stride + filter;
    step->kernels->winograd->output(step->size, products, step->product_stride, count, &target);
}

static void multiply_slice(const Winograd *step, const float *transformed, int64_t tiles,
                           int64_t filter, int64_t count, float *products) {
    int64_t channels = step->image.first.channels,
            stride = round_up(step->filters, PANEL) * channels;
    const float *panels = step->weights + filter * channels;
    int positions = positions_of(step->size);
    for (int position = 0; position < positions; position++) {
        const float *upcoming = position + 1 < positions         ? panels + (position + 1) * stride
                                : filter + count < step->filters ? panels + count * channels
                                                                 : NULL;
        step->kernels->gemm->multiply(
            &(GemmBlock){.rows = tiles,
                         .columns = count,
                         .segments = 1,
                         .depth = channels,
                         .left = transformed + position * step->input_stride,
                         .left_stride = round_up(channels, PANEL),
                         .panels = panels + position * stride,
                         .panel_stride = channels * PANEL,
                         .output = products + position * step->product_stride,
                         .output_stride = SLICE,
                         .upcoming = upcoming});
    }
}

static void run_task(const Winograd *step, int64_t index, float *transformed) {
    int64_t block = index / step->ranges, first = block * step->tiles / step->blocks;
    int64_t tiles = (block + 1) * step->tiles / step->blocks - first;
    int64_t channels = round_up(step->image.first.channels, PANEL);
    for (int64_t i = 0; i < tiles; i++)
        transform_input(step, place_of(step, first + i), transformed + i * channels);

    float *products = transformed + positions_of(step->size) * step->input_stride;
    int64_t filter = index % step->ranges * step->range_filters;
    for (int64_t end = minimum(filter + step->range_filters, step->filters); filter < end;
         filter += SLICE) {
        int64_t count = minimum(end - filter, SLICE);
        multiply_slice(step, transformed, tiles, filter, count, products);
        for (int64_t i = 0; i < tiles; i++)
            transform_output(step, place_of(step, first + i), filter, count, products + i * SLICE);
    }
}

static void run_share(const void *step, Share share) {
    for (int64_t index = share.first; index < share.end; index++)
        run_task(step, index, (float *)share.scratch);
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Winograd *step = arguments;
    cpu_parallel(context, step->blocks * step->ranges, INT32_MAX, run_share, step);
    return SARD_OK;
}

// ---- Binding ----

// A block's transforms should stay in the cache, but each block reads all the weights, so with
// large weights it must not be small.
static void choose_blocks(Winograd *step, const Cpu *cpu, Binder *binder) {
    int64_t channels = round_up(step->image.first.channels, PANEL),
            positions = positions_of(step->size);
    int threads = cpu->backend.threads;
    bool weights_stay = positions * channels * step->filters <= cpu->level2_floats * 5 / 8;
    int64_t least = weights_stay ? 6 : 2 * LEAST_TILES;
    int64_t most =
        clamp(cpu->level2_floats * 3 / 8 / (positions * (channels + SLICE)), least + 6, 60);
    step->blocks = divide_up(step->tiles, most);
    step->ranges = 1;
    if (step->tiles >= least * threads) step->blocks = round_up(step->blocks, threads);
    else if (step->blocks % threads != 0) step->ranges = threads;
    step->range_filters = round_up(divide_up(step->filters, step->ranges), PANEL);
    step->ranges = divide_up(step->filters, step->range_filters);

    // The spare line keeps the positions out of each other's cache sets.
    int64_t tiles = divide_up(step->tiles, step->blocks);
    step->input_stride = (tiles * channels / PANEL | 1) * PANEL;
    step->product_stride = tiles * SLICE + PANEL;
    binder_need_scratch(binder, (size_t)(positions * (step->input_stride + step->product_stride)) *
                                    sizeof(float));
}

static Status bind(const BindCall *call, Error *error) {
    (void)error;
    const Conv *conv = call->attributes;
    Binder *binder = call->binder;
    const Operand *weights = &call->inputs[CONV_WEIGHTS];
    Image image = image_resolve(&call->inputs[CONV_INPUT], &conv->window, &weights->tensor);
    image.input = arrange_dense_axis(binder, &image.input, 1);
    Order order = order_channels_last(image.result.rank);
    Ending ending = ending_begin(call, &image.result, &order, &conv->activation);

    const char *packing = call->node->inputs[CONV_WEIGHTS]->packing;
    Winograd *step = BINDER_STEP(binder, packing, run, Winograd);
    step->kernels = cpu_of(call)->kernels;
    step->size = size_of_packing(packing);
    image_rows_describe(&step->image, &image);
    step->zeros = ARENA_ARRAY(binder_arena(binder), float, (size_t)step->image.first.channels);
    step->filters = weights->tensor.dims[0];
    step->tiles_down = divide_up(image.axes[0].output, step->size);
    step->tiles_across = divide_up(image.axes[1].output, step->size);
    step->tiles = step->image.images * step->tiles_down * step->tiles_across;
    choose_blocks(step, cpu_of(call), binder);
    binder_link(binder, (void *)&step->image.input, &image.input);
    binder_link(binder, (void *)&step->weights, weights);
    // Those of the plain method, which is what it is compared with.
    binder_count_operations(binder, 2.0 * (double)image.result.count *
                                        (double)count_from(&weights->tensor, 1));
    ending_finish(call, &ending, &conv->activation, &step->epilogue, &step->image.output);
    return SARD_OK;
}

const CpuOperator cpu_winograd[] = {{"Conv", accepts, prepare, {bind}}, {0}};
