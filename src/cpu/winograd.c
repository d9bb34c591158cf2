// Running a 3x3 convolution by Winograd's method: see winograd.h.
#include "cpu/winograd.h"

#include "cpu/convolution.h"

enum { SLICE = 4 * PANEL }; // Filters whose products are transformed back together.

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

static int64_t first_output(int64_t tile, int size, int64_t dilation) {
    return dilation == 1 ? tile * size : tile / dilation * dilation * size + tile % dilation;
}

static Place place_of(const Winograd *step, int64_t tile) {
    int64_t row = tile / step->tiles_across;
    return (Place){
        row / step->tiles_down,
        first_output(row % step->tiles_down, step->size, step->image.down.dilation),
        first_output(tile % step->tiles_across, step->size, step->image.first.across.dilation)};
}

static void transform_input(const Winograd *step, Place place, float *transformed) {
    const ImageRows *image = &step->image;
    const WindowAxis *down = &image->down, *across = &image->first.across;
    const float *pixels[MAX_WINOGRAD_SPAN * MAX_WINOGRAD_SPAN], **next = pixels;
    const float *input = image->input + place.image * image->image_stride;
    for (int i = 0; i < step->size + 2; i++)
        for (int j = 0; j < step->size + 2; j++) {
            int64_t y = place.y - down->pad_before + i * down->dilation;
            int64_t x = place.x - across->pad_before + j * across->dilation;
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
    const WindowAxis *down = &step->image.down, *across = &step->image.first.across;
    int64_t pixel = (place.image * down->output + place.y) * across->output + place.x;
    WinogradTarget target = {
        .output = step->image.output + pixel * step->image.first.output_stride + filter,
        .rows = minimum(divide_up(down->output - place.y, down->dilation), step->size),
        .columns = minimum(divide_up(across->output - place.x, across->dilation), step->size),
        .down = across->output * down->dilation,
        .across = across->dilation,
        .pixel_stride = step->image.first.output_stride,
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
    int positions = winograd_positions(step->size);
    for (int position = 0; position < positions; position++) {
        const float *upcoming = position + 1 < positions         ? panels + (position + 1) * stride
                                : filter + count < step->filters ? panels + count * channels
                                                                 : NULL;
        gemm_multiply(step->kernels->gemm,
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

    float *products = transformed + winograd_positions(step->size) * step->input_stride;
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
            positions = winograd_positions(step->size);
    int threads = cpu->backend.threads;
    bool weights_stay = positions * channels * step->filters <= cpu->level2_floats * 5 / 8;
    int64_t least = weights_stay ? 6 : 2 * WINOGRAD_LEAST_TILES;
    int64_t most =
        clamp(cpu->level2_floats * 3 / 8 / (positions * (channels + SLICE)), least + 6, 60);
    step->blocks = divide_up(step->tiles, most);
    step->ranges = 1;
    if (step->tiles >= least * threads) step->blocks = round_up(step->blocks, threads);
    // Each range transforms its block's inputs again, so there are no more than the threads need.
    while (step->blocks * step->ranges % threads != 0) step->ranges++;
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
    step->size = winograd_size_of(packing);
    image_rows_describe(&step->image, &image);
    step->image.first.output_stride = ending.product_stride;
    step->zeros = ARENA_ARRAY(binder_arena(binder), float, (size_t)step->image.first.channels);
    step->filters = weights->tensor.dims[0];
    step->tiles_down = winograd_tiles(image.axes[0].output, step->size, image.axes[0].dilation);
    step->tiles_across = winograd_tiles(image.axes[1].output, step->size, image.axes[1].dilation);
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

const CpuOperator cpu_winograd[] = {{"Conv", winograd_accepts, winograd_prepare, {bind}}, {0}};
