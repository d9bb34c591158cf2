// Separable blocks: see convolution.h. In a large image a thread takes a band of output rows, and
// keeps the rows under the depthwise window in a ring. In a small one it takes a slab of channels.
#include "cpu/convolution.h"

extern const CpuOperator cpu_depthwise[];

// Each band computes the rows at its edges again, so bands should not be short.
enum { LEAST_BAND = 12, MOST_BANDS_PER_THREAD = 4 };

enum { SLAB = 4 * PANEL }; // The most channels in one.

typedef struct {
    Gemm expansion, projection; // Without columns if there is none.
    Depthwise depthwise;
    int64_t slabs; // Of each image. If there are none, the rest describes the bands.
    int64_t bands, ring_rows;
    size_t row_offset, table_offset; // In the scratch, after the ring.
} Separable;

// ---- Choosing ----

static bool can_defer(const Node *node, const Node *consumer) {
    const Kernels *kernels = ((const Cpu *)consumer->backend)->kernels;
    return node->outputs[0]->use_count == 1 && !node->inputs[CONV_RESIDUAL] &&
           kernels->map->functions[((const Conv *)node->attributes)->activation.function];
}

void separable_offer_depthwise(Node *depthwise) {
    Node *producer = depthwise->inputs[CONV_INPUT]->producer;
    if (!producer || !conv_is_plain(producer)) return;
    const Node *before = producer->inputs[CONV_INPUT]->producer;
    bool ends_a_block = before && before->deferrable;
    producer->deferrable = !ends_a_block && can_defer(producer, depthwise);
}

void separable_offer_projection(Node *projection) {
    Node *producer = projection->inputs[CONV_INPUT]->producer;
    if (producer && producer->kernel == &cpu_depthwise[0].kernel &&
        producer->inputs[CONV_WEIGHTS]->packing && conv_is_projection(projection))
        producer->deferrable = can_defer(producer, projection);
}

static int64_t ring_rows(const WindowAxis *down) { return (down->kernel - 1) * down->dilation + 1; }

static bool bands_pay(const BindCall *depthwise, const BindCall *projection) {
    const Cpu *cpu = cpu_of(depthwise);
    const BindCall *expansion = depthwise->inputs[CONV_INPUT].deferred;
    Image image = conv_image(depthwise);
    const Tensor *input = &image.input.tensor;
    if (image.spatial != 2) return false;
    int64_t cached = input->dims[1] * input->dims[3] * ring_rows(&image.axes[0]);
    if (expansion) cached += expansion->inputs[CONV_WEIGHTS].tensor.count;
    if (projection) {
        cached += projection->inputs[CONV_WEIGHTS].tensor.count;
        Image projected = conv_image(projection);
        if (!image_is_pointwise(&projected)) return false;
    }
    int threads = cpu->backend.threads;
    return cached <= cpu->level2_floats / 2 && input->count / threads >= cpu->level2_floats / 4 &&
           input->dims[0] * image.axes[0].output >= (int64_t)threads * LEAST_BAND;
}

static bool slabs_pay(const BindCall *depthwise) {
    const Cpu *cpu = cpu_of(depthwise);
    const Tensor *input = &depthwise->inputs[CONV_INPUT].tensor;
    Image expanded = conv_image(depthwise->inputs[CONV_INPUT].deferred);
    return image_is_pointwise(&expanded) && count_from(input, 2) * SLAB <= cpu->level2_floats / 2 &&
           input->dims[0] * input->dims[1] >= (int64_t)cpu->backend.threads * 2 * PANEL;
}

bool separable_pays(const BindCall *depthwise, const BindCall *projection) {
    if (!node_is(depthwise->node, "Conv")) return false;
    return bands_pay(depthwise, projection) || (!projection && slabs_pay(depthwise));
}

// ---- Slabs ----

static void expand_slab(const Separable *step, int64_t image, int64_t channel, int64_t channels,
                        float *slab) {
    const Gemm *gemm = &step->expansion;
    int64_t pixels = gemm->rows / step->depthwise.rows.images;
    Epilogue epilogue = gemm->epilogue;
    if (epilogue.bias) epilogue.bias += channel;
    const float *panels = gemm->right + channel * gemm->depth;
    bool is_last = channel + channels == gemm->columns;
    gemm_multiply(step->depthwise.kernels->gemm,
                  &(GemmBlock){.rows = pixels,
                               .columns = channels,
                               .segments = 1,
                               .depth = gemm->depth,
                               .left = gemm->left + image * pixels * gemm->left_stride,
                               .left_stride = gemm->left_stride,
                               .panels = panels,
                               .panel_stride = gemm->depth * PANEL,
                               .output = slab,
                               .output_stride = channels,
                               .epilogue = &epilogue,
                               .upcoming = is_last ? NULL : panels + channels * gemm->depth});
}

static void run_slab(const Separable *step, int64_t image, int64_t number, float *slab) {
    int64_t columns = step->expansion.columns, panels = divide_up(columns, PANEL);
    int64_t channel = number * panels / step->slabs * PANEL;
    int64_t channels = minimum((number + 1) * panels / step->slabs * PANEL, columns) - channel;
    expand_slab(step, image, channel, channels, slab);

    ImageRows rows = step->depthwise.rows;
    rows.input = slab;
    rows.output += channel;
    rows.image_stride = 0;
    rows.first.channels = rows.first.pixel_stride = channels;
    rows.row_stride = rows.first.across.input * channels;
    rows.first.row_stride = rows.row_stride * rows.down.dilation;
    for (int64_t index = image * rows.down.output; index < (image + 1) * rows.down.output;
         index++) {
        TapRange taps;
        SlidingRow row = image_row(&rows, index, &taps);
        depthwise_row(&step->depthwise, &row, index, taps, channel);
    }
}

static void run_slabs(const void *arguments, Share share) {
    const Separable *step = arguments;
    for (int64_t i = share.first; i < share.end; i++)
        run_slab(step, i / step->slabs, i % step->slabs, (float *)share.scratch);
}

// ---- Bands ----

// One row of pixels, from the product's row `first` on. Without `left` it reads the product's own.
static void multiply_pixels(const Separable *step, const Gemm *gemm, const float *left,
                            int64_t first, int64_t count, float *output, char *scratch) {
    const float **table = gemm->find_rows ? (const float **)(scratch + step->table_offset) : NULL;
    if (table) gemm->find_rows(gemm->geometry, gemm->left, first, count, table);
    Epilogue epilogue = gemm->epilogue;
    if (epilogue.residual) epilogue.residual += first * epilogue.residual_stride;
    gemm_multiply(step->depthwise.kernels->gemm,
                  &(GemmBlock){.rows = count,
                               .columns = gemm->columns,
                               .segments = gemm->segments,
                               .depth = gemm->depth,
                               .left = left ? left : gemm->left + first * gemm->left_stride,
                               .left_stride = gemm->left_stride,
                               .row_table = table,
                               .offsets = gemm->offsets,
                               .padding = gemm->padding,
                               .panels = gemm->right,
                               .panel_stride = gemm->segments * gemm->depth * PANEL,
                               .output = output,
                               .output_stride = gemm->output_stride,
                               .epilogue = &epilogue});
}

// Computes those of the rows under the window that the ring lacks, and points the row at them. Rows
// are numbered through all images, and *done is the first that has not been computed.
static void fill_ring(const Separable *step, int64_t index, TapRange taps, SlidingRow *row,
                      int64_t *done, char *scratch) {
    const WindowAxis *down = &step->depthwise.rows.down;
    int64_t length = step->depthwise.rows.row_stride, width = row->across.input;
    int64_t origin =
        index / down->output * down->input + index % down->output * down->stride - down->pad_before;
    int64_t top = origin + taps.first * down->dilation;
    int64_t end = minimum(origin + step->ring_rows, (index / down->output + 1) * down->input);
    int64_t first = minimum(maximum(origin, index / down->output * down->input), end);
    float *ring = (float *)scratch;
    for (*done = maximum(*done, first); *done < end; ++*done)
        multiply_pixels(step, &step->expansion, NULL, *done * width, width,
                        ring + *done % step->ring_rows * length, scratch);
    int64_t slot = row->rows ? top % step->ring_rows : 0;
    row->input = ring + slot * length;
    row->ring_size = step->ring_rows * length;
    row->ring_end = row->ring_size - slot * length;
}

static void run_band(const Separable *step, int64_t band, char *scratch) {
    int64_t count = image_row_count(&step->depthwise.rows), done = 0;
    for (int64_t index = band * count / step->bands; index < (band + 1) * count / step->bands;
         index++) {
        TapRange taps;
        SlidingRow row = image_row(&step->depthwise.rows, index, &taps);
        int64_t width = row.across.output;
        if (step->expansion.columns) fill_ring(step, index, taps, &row, &done, scratch);
        if (step->projection.columns) row.output = (float *)(scratch + step->row_offset);
        depthwise_row(&step->depthwise, &row, index, taps, 0);
        if (step->projection.columns)
            multiply_pixels(
                step, &step->projection, row.output, index * width, width,
                step->projection.output + index * width * step->projection.output_stride, scratch);
    }
}

static void run_bands(const void *step, Share share) {
    for (int64_t band = share.first; band < share.end; band++) run_band(step, band, share.scratch);
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Separable *step = arguments;
    int64_t slabs = step->depthwise.rows.images * step->slabs;
    cpu_parallel(context, slabs ? slabs : step->bands, INT32_MAX, slabs ? run_slabs : run_bands,
                 step);
    return SARD_OK;
}

// ---- Binding ----

static void link_product(Binder *binder, Gemm *gemm, const ConvProduct *product) {
    *gemm = product->gemm;
    binder_link(binder, (void *)&gemm->right, &product->weights);
    binder_count_operations(binder,
                            2.0 * (double)gemm->rows * (double)product->weights.tensor.count);
}

// For a convolution inside the block, which has no residual.
static void link_inner_epilogue(const BindCall *call, const Operand *bias, Epilogue *epilogue) {
    *epilogue = (Epilogue){.alpha = 1, .activation = ((const Conv *)call->attributes)->activation};
    binder_link(call->binder, (void *)&epilogue->bias, bias);
}

static void plan_slabs(Binder *binder, Separable *step, int threads) {
    int64_t columns = step->expansion.columns, images = step->depthwise.rows.images;
    step->slabs = round_up(divide_up(columns, SLAB), images % threads == 0 ? 1 : threads);
    step->slabs = minimum(step->slabs, divide_up(columns, PANEL));
    size_t pixels = (size_t)(step->expansion.rows / images);
    binder_need_scratch(binder, memory_size(pixels, SLAB * sizeof(float)));
}

static void plan_bands(Binder *binder, Separable *step, int threads) {
    const SlidingRow *row = &step->depthwise.rows.first;
    int64_t rows_each = image_row_count(&step->depthwise.rows) / threads;
    step->bands = threads > 1 ? threads * clamp(rows_each / (4 * (int64_t)LEAST_BAND), 1,
                                                MOST_BANDS_PER_THREAD)
                              : 1;
    step->ring_rows = ring_rows(&step->depthwise.rows.down);
    int64_t ring = step->expansion.columns ? step->ring_rows * step->depthwise.rows.row_stride : 0;
    step->row_offset = (size_t)round_up(ring, PANEL) * sizeof(float);
    step->table_offset =
        step->row_offset +
        (size_t)round_up(row->across.output * gemm_spaced(row->channels), PANEL) * sizeof(float);
    size_t pointers = (size_t)(step->expansion.segments * row->across.input);
    binder_need_scratch(binder, step->table_offset + pointers * sizeof(float *));
}

Status separable_bind(const BindCall *depthwise, const BindCall *projection, Error *error) {
    (void)error;
    Binder *binder = depthwise->binder;
    const BindCall *expansion = depthwise->inputs[CONV_INPUT].deferred;
    const BindCall *last = projection ? projection : depthwise;
    const Formula *activation = &((const Conv *)last->attributes)->activation;
    Image image = conv_image(depthwise);
    Order order = order_channels_last(image.result.rank);
    ConvProduct expanding, projecting;
    Operand expansion_bias = {0},
            bias = binder_arrange(binder, &depthwise->inputs[CONV_BIAS], NULL);
    if (expansion) {
        expanding = conv_product(expansion, &expansion->inputs[CONV_INPUT]);
        expansion_bias = binder_arrange(binder, &expansion->inputs[CONV_BIAS], NULL);
        Tensor *ring = &image.input.tensor;
        expanding.gemm.output_stride = ring->dims[1] = gemm_spaced(expanding.gemm.columns);
        tensor_set_order(ring, order.axes);
        ring->dims[1] = expanding.gemm.columns;
    } else {
        image.input = arrange_dense_axis(binder, &image.input, 1);
    }
    if (projection) projecting = conv_product(projection, &projection->inputs[CONV_INPUT]);
    Ending ending = ending_begin(last, projection ? &projecting.image.result : &image.result,
                                 &order, activation);

    Separable *step = BINDER_STEP(binder, "separable block", run, Separable);
    depthwise_describe(&step->depthwise, depthwise, &image, &depthwise->inputs[CONV_WEIGHTS]);
    if (expansion) {
        link_product(binder, &step->expansion, &expanding);
        binder_link(binder, (void *)&step->expansion.left, &expanding.image.input);
        link_inner_epilogue(expansion, &expansion_bias, &step->expansion.epilogue);
    } else {
        binder_link(binder, (void *)&step->depthwise.rows.input, &image.input);
    }
    if (projection) {
        link_product(binder, &step->projection, &projecting);
        step->projection.left_stride = step->depthwise.rows.first.output_stride =
            gemm_spaced(step->projection.depth);
        step->projection.output_stride = ending.product_stride;
        link_inner_epilogue(depthwise, &bias, &step->depthwise.epilogue);
    } else {
        step->depthwise.rows.first.output_stride = ending.product_stride;
    }
    (bands_pay(depthwise, projection) ? plan_bands : plan_slabs)(binder, step,
                                                                 depthwise->backend->threads);
    ending_finish(last, &ending, activation,
                  projection ? &step->projection.epilogue : &step->depthwise.epilogue,
                  projection ? &step->projection.output : &step->depthwise.rows.output);
    return SARD_OK;
}
