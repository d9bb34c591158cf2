// Convolution as a matrix product over a channels-last image. A row is an output pixel, and its
// segments are the input pixels under the window, which are read where they lie.
#include "cpu/convolution.h"

#include "cpu/halves.h"
#include "cpu/packing.h"

#include <inttypes.h>

// With fewer channels than this, a segment of one pixel is too short to be efficient.
enum { SHORT_SEGMENT = 32 };

// ---- Packing ----

// Groups of a few filters would leave most of a panel empty, so this many of them are joined into
// one group, with zero weights between them.
static int64_t groups_joined(int64_t groups, int64_t filters) {
    int64_t joined = maximum(PANEL / maximum(filters / groups, 1), 1);
    while (groups % joined != 0) joined--;
    return joined;
}

// For each group, panels whose depth runs through the taps and then the channels.
static void fill_panels(const Filling *filling) {
    const Tensor *tensor = &filling->weight->constant->tensor;
    int64_t groups = ((const Conv *)filling->node->attributes)->group, taps = count_from(tensor, 2);
    int64_t filters = tensor->dims[0] / groups, channels = tensor->dims[1];
    int64_t joined = groups_joined(groups, tensor->dims[0]), depth = taps * joined * channels;
    for (int64_t group = 0; group < groups; group++) {
        const char *first = (const char *)tensor->data + group * filters * taps * channels * 4;
        float *panels =
            (float *)filling->target + group / joined * round_up(joined * filters, PANEL) * depth;
        int64_t place = group % joined;
        for (int64_t tap = 0; tap < taps; tap++)
            pack_matrix(filling->cpu,
                        &(Matrix){first + tap * 4, channels, filters, taps, taps * channels}, NULL,
                        panels + (tap * joined + place) * channels * PANEL, depth * PANEL,
                        place * filters);
    }
}

// Packs one group as floats, and then narrows each panel.
static void fill_bfloat16_panels(const Filling *filling) {
    const Tensor *tensor = &filling->weight->constant->tensor;
    int64_t depth = count_from(tensor, 1), columns = round_up(tensor->dims[0], PANEL);
    Arena *arena = arena_child(filling->cpu->arena);
    Filling wide = *filling;
    float *floats = wide.target = ARENA_ARRAY(arena, float, (size_t)(depth * columns));
    fill_panels(&wide);
    for (int64_t column = 0; column < columns; column += PANEL)
        filling->cpu->kernels->halves->narrow(SARD_BFLOAT16, floats + column * depth, depth,
                                              (float *)filling->target + column * depth / 2);
    arena_free(arena);
}

// Each weight is used many times, so 16 bits pay only where the processor multiplies them.
static ElementType type_for(const Cpu *cpu, const Value *value, const Tensor *weights,
                            int64_t groups) {
    if (groups > 1 || weights->dims[1] % 2 != 0 || weights->dims[1] < SHORT_SEGMENT)
        return SARD_FLOAT32;
    bool is_narrow =
        value->packing ? halves_type_of(value) == SARD_BFLOAT16 : cpu->pair_kernels != NULL;
    return is_narrow ? SARD_BFLOAT16 : SARD_FLOAT32;
}

static Status pack_filters(Cpu *cpu, Graph *graph, Node *node, Error *error) {
    const Value *value = node->inputs[CONV_WEIGHTS];
    int64_t groups = ((const Conv *)node->attributes)->group;
    Tensor weights;
    // Weights of a wrong shape are left for binding to refuse.
    if (!value_is_constant(value) || !shape_to_tensor(&value->shape, &weights) ||
        weights.rank < 3 || weights.dims[0] % groups != 0)
        return SARD_OK;
    Label name = {""};
    ElementType type = type_for(cpu, value, &weights, groups);
    label_append(&name, "%s" PACKING_FILTERS "%" PRId64 " groups", packing_prefix(type), groups);
    int64_t joined = groups_joined(groups, weights.dims[0]);
    if (joined > 1) label_append(&name, PACKING_JOINED "%" PRId64, joined);
    // Joining makes a group deeper but not wider than one panel, so the size stays the same.
    size_t size = panels_size(panel_rows(type, count_from(&weights, 1)), weights.dims[0] / groups);
    Packing packing = {name.text, memory_size(size, (size_t)groups),
                       type == SARD_FLOAT32 ? fill_panels : fill_bfloat16_panels};
    return cpu_pack(cpu, graph, node, CONV_WEIGHTS, &packing, error);
}

bool conv_is_plain(const Node *node) {
    extern const CpuOperator cpu_convolution[];
    if (node->kernel != &cpu_convolution[0].kernel) return false;
    const Value *weights = node->inputs[CONV_WEIGHTS];
    return weights->packing && halves_type_of(weights) == SARD_FLOAT32 &&
           ((const Conv *)node->attributes)->group == 1;
}

bool conv_is_projection(const Node *node) {
    if (!conv_is_plain(node)) return false;
    const Shape *weights = &node->inputs[CONV_WEIGHTS]->shape;
    return dim_is(shape_count_between(weights, 2, weights->rank), 1);
}

static Status prepare(Cpu *cpu, Graph *graph, Node *node, Error *error) {
    TRY(pack_filters(cpu, graph, node, error));
    separable_offer_projection(node);
    excitation_offer(node);
    return SARD_OK;
}

// ---- Finding the pixels under the window ----

typedef struct {
    int spatial;
    WindowAxis axes[MAX_SPATIAL];
    int64_t strides[MAX_SPATIAL], image_stride;
    const float *zeros; // What padding reads.
} Geometry;

// One tap's pixels for a run of outputs along the last axis, from `position` on.
static void find_run(const Geometry *geometry, const float *image, const int64_t *position,
                     const int64_t *tap, int64_t count, const float **pixels) {
    int last = geometry->spatial - 1;
    bool inside = true;
    int64_t offset = 0, at = 0;
    for (int i = 0; i <= last; i++) {
        const WindowAxis *axis = &geometry->axes[i];
        at = position[i] * axis->stride - axis->pad_before + tap[i] * axis->dilation;
        if (i < last) inside &= at >= 0 && at < axis->input;
        if (i < last && inside) offset += at * geometry->strides[i];
    }
    const WindowAxis *across = &geometry->axes[last];
    uint64_t width = inside ? (uint64_t)across->input : 0;
    for (int64_t i = 0; i < count; i++, at += across->stride)
        pixels[i] =
            (uint64_t)at < width ? image + offset + at * geometry->strides[last] : geometry->zeros;
}

static void find_rows(const void *argument, const float *input, int64_t first, int64_t count,
                      const float **table) {
    const Geometry *geometry = argument;
    int last = geometry->spatial - 1;
    int64_t kernel[MAX_SPATIAL];
    for (int i = 0; i <= last; i++) kernel[i] = geometry->axes[i].kernel;
    for (int64_t done = 0, length; done < count; done += length) {
        int64_t position[MAX_SPATIAL] = {0}, tap[MAX_SPATIAL] = {0}, image = first + done;
        for (int i = last; i >= 0; i--) {
            position[i] = image % geometry->axes[i].output;
            image /= geometry->axes[i].output;
        }
        length = minimum(count - done, geometry->axes[last].output - position[last]);
        const float **pixels = table + done;
        do {
            find_run(geometry, input + image * geometry->image_stride, position, tap, length,
                     pixels);
            pixels += count;
        } while (index_next(tap, kernel, geometry->spatial));
    }
}

// ---- Binding ----

static void clear_slice(Binder *binder, Operand slice) {
    static const float zero = 0;
    if (slice.tensor.count == 0) return;
    Tensor scalar = tensor_dense(SARD_FLOAT32, 0, NULL, (void *)&zero);
    Operand zeros = binder_known(binder, &scalar);
    tensor_broadcast(&zeros.tensor, slice.tensor.rank, slice.tensor.dims);
    cpu_bind_copy(binder, &zeros, &slice);
}

// Copies the image with its padding around it, if it has any.
static void pad_image(Binder *binder, Image *image) {
    Tensor wider = image->input.tensor;
    for (int i = 0; i < image->spatial; i++)
        wider.dims[2 + i] += image->axes[i].pad_before + image->axes[i].pad_after;
    if (tensor_same_dims(&wider, &image->input.tensor)) return;
    Operand padded = binder_temporary(binder, SARD_FLOAT32, wider.rank, wider.dims);
    tensor_set_order(&padded.tensor, order_with_last(&image->input.tensor, 0).axes);
    Operand inner = padded;
    for (int i = 0; i < image->spatial; i++) {
        const WindowAxis *axis = &image->axes[i];
        clear_slice(binder, operand_slice(&inner, 2 + i, 0, axis->pad_before));
        clear_slice(binder,
                    operand_slice(&inner, 2 + i, axis->pad_before + axis->input, axis->pad_after));
        inner = operand_slice(&inner, 2 + i, axis->pad_before, axis->input);
    }
    cpu_bind_copy(binder, &image->input, &inner);
    image->input = padded;
}

// Makes the whole window one segment, whose elements are found by their offsets from its corner.
// The image may then be in any order.
static void join_taps(Binder *binder, Image *image, Gemm *gemm) {
    pad_image(binder, image);
    const Tensor *input = &image->input.tensor;
    Tensor window = {.rank = image->spatial + 1, .count = gemm->segments * gemm->depth};
    for (int i = 0; i < image->spatial; i++) {
        WindowAxis *axis = &image->axes[i];
        window.dims[i] = axis->kernel;
        window.strides[i] = axis->dilation * input->strides[2 + i];
        *axis = (WindowAxis){input->dims[2 + i], axis->output, 1, axis->stride, 1, 0, 0};
    }
    window.dims[image->spatial] = gemm->depth;
    window.strides[image->spatial] = input->strides[1];
    int64_t *offsets = ARENA_ARRAY(binder_arena(binder), int64_t, (size_t)window.count);
    for (int64_t i = 0; i < window.count; i++) offsets[i] = tensor_offset(&window, i);
    gemm->offsets = offsets;
    gemm->left_batches = gemm_batch_starts(binder, gemm->batches, gemm->depth * input->strides[1]);
    gemm->segments = 1;
    gemm->depth = window.count;
}

static const Geometry *geometry_of(Binder *binder, const Image *image, int64_t depth) {
    Geometry *geometry = ARENA_NEW(binder_arena(binder), Geometry);
    geometry->spatial = image->spatial;
    geometry->image_stride = image->input.tensor.strides[0];
    geometry->zeros = ARENA_ARRAY(binder_arena(binder), float, (size_t)depth);
    for (int i = 0; i < image->spatial; i++) {
        geometry->axes[i] = image->axes[i];
        geometry->strides[i] = image->input.tensor.strides[2 + i];
    }
    return geometry;
}

// Arranges the input, and describes the product's left-hand side.
static void bind_left(Binder *binder, Image *image, const Order *order, Gemm *gemm) {
    if (image_is_pointwise(image)) {
        image->input = arrange_rows(binder, &image->input, order, 1, &gemm->left_stride);
        return;
    }
    bool joins = gemm->depth < SHORT_SEGMENT && gemm->depth > 0 && !gemm->kernels;
    for (int i = 0; i < image->spatial; i++) // Much padding is better skipped than copied.
        joins &= image->axes[i].pad_before + image->axes[i].pad_after <= 2 * image->axes[i].input;
    if (joins) join_taps(binder, image, gemm);
    else image->input = arrange_dense_axis(binder, &image->input, 1);
    gemm->find_rows = find_rows;
    const Geometry *geometry = geometry_of(binder, image, gemm->depth);
    gemm->geometry = geometry;
    gemm->padding = joins ? NULL : geometry->zeros;
}

Image conv_image(const BindCall *call) {
    return image_resolve(&call->inputs[CONV_INPUT], &((const Conv *)call->attributes)->window,
                         &call->inputs[CONV_WEIGHTS].tensor);
}

ConvProduct conv_product(const BindCall *call, const Operand *input) {
    const Conv *conv = call->attributes;
    Binder *binder = call->binder;
    Operand weights = call->inputs[CONV_WEIGHTS];
    Image image = image_resolve(input, &conv->window, &weights.tensor);
    Order order = order_channels_last(image.result.rank);
    bool packed = call->node->inputs[CONV_WEIGHTS]->packing != NULL;
    int64_t filters = weights.tensor.dims[0],
            joined = packed ? groups_joined(conv->group, filters) : 1;
    int64_t groups = conv->group / joined, depth = joined * count_from(&weights.tensor, 1);
    Gemm gemm = {.batches = groups,
                 .rows = image.result.count / filters,
                 .columns = filters / groups,
                 .segments = count_from(&weights.tensor, 2),
                 .depth = joined * weights.tensor.dims[1],
                 .packed = packed,
                 .right_type = halves_type_of(call->node->inputs[CONV_WEIGHTS]),
                 .right_row_stride = 1,
                 .right_column_stride = depth,
                 .output_stride = filters,
                 .epilogue = {.alpha = 1}};
    gemm.output_batch_stride = gemm.bias_batch_stride = gemm.residual_batch_stride = gemm.columns;
    gemm.left_batches = gemm_batch_starts(binder, groups, gemm.depth);
    gemm.right_batches =
        gemm_batch_starts(binder, groups, depth * round_up(gemm.columns, packed ? PANEL : 1));
    if (!gemm.packed) weights = binder_arrange(binder, &weights, order.axes);
    halves_pair_up(call, &gemm, &image.input, &order);
    if (!input->deferred) bind_left(binder, &image, &order, &gemm);
    return (ConvProduct){gemm, image, weights};
}

static Status bind(const BindCall *call, Error *error) {
    const Conv *conv = call->attributes;
    Binder *binder = call->binder;
    Operand input = call->inputs[CONV_INPUT];
    if (input.deferred && separable_pays(input.deferred, call))
        return separable_bind(input.deferred, call, error);
    bool excited = input.deferred && excitation_pays(input.deferred, call);
    if (!excited) TRY(binder_realize(binder, &input, error));
    ConvProduct product =
        excited ? excitation_product(input.deferred, call) : conv_product(call, &input);
    Order order = order_channels_last(input.tensor.rank);
    Ending ending = ending_begin(call, &product.image.result, &order, &conv->activation);
    product.gemm.output_stride = ending.product_stride;
    if (excited) {
        product.gemm.output_batch_stride = product.gemm.rows * ending.product_stride;
        product.gemm.residual_batch_stride = product.gemm.rows * ending.residual_stride;
    }
    Gemm *step = gemm_bind(call, &product.gemm, &product.image.input, &product.weights);
    ending_finish(call, &ending, &conv->activation, &step->epilogue, &step->output);
    return SARD_OK;
}

const CpuOperator cpu_convolution[] = {{"Conv", cpu_accepts_floats, prepare, {bind}}, {0}};
