#include "cuda/ops/conv_weights.h"

#include <string.h>

void depthwise_order(int rank, int *order) {
    for (int i = 0; i < rank; i++) order[i] = i < rank - 2 ? i + 2 : rank - 1 - i;
}

bool conv_tiles_the_image(const Conv *conv, const Shape *weights) {
    const Window *window = &conv->window;
    if (conv->group != 1 || weights->rank < 3 || 2 * weights->rank - 2 > MAX_RANK) return false;
    for (int i = 0; i < weights->rank - 2; i++) {
        int64_t stride = window->strides.count ? window->strides.items[i] : 1;
        bool may_pad = stride > 1 &&
                       (window->auto_pad == PAD_SAME_UPPER || window->auto_pad == PAD_SAME_LOWER);
        if (!dim_is(weights->dims[2 + i], stride) || may_pad ||
            (window->dilations.count && window->dilations.items[i] != 1))
            return false;
    }
    for (size_t i = 0; i < window->pads.count; i++)
        if (window->pads.items[i] != 0) return false;
    return true;
}

bool conv_pairs_pixels(const Node *node) {
    const Window *window = &((const Conv *)node->attributes)->window;
    const Shape *input = &node->inputs[CONV_INPUT]->shape;
    return input->rank == 4 &&
           dim_at_most(node->inputs[CONV_WEIGHTS]->shape.dims[1], dim_integer(LANES / 2)) &&
           dim_is_integer(input->dims[3]) && input->dims[3].number % 2 == 0 &&
           window->auto_pad == PAD_EXPLICIT && window->strides.count &&
           window->strides.items[1] == 2 &&
           (!window->dilations.count || window->dilations.items[1] == 1);
}

// Pairs start at even pixels, so after an odd padding the kernel starts in the middle of one.
static Value *pair_pixels(Graph *graph, const Conv *conv, Value *weights) {
    datum_data(weights->constant);
    const Tensor *plain = &weights->constant->tensor;
    int64_t shift = conv->window.pads.count ? conv->window.pads.items[1] % 2 : 0, index[4] = {0};
    int64_t dims[] = {plain->dims[0], LANES, plain->dims[2], divide_up(plain->dims[3] + shift, 2)};
    Datum *paired = datum_tensor(graph->arena, plain->type, 4, dims);
    memset(paired->tensor.data, 0, tensor_bytes(&paired->tensor));
    size_t size = element_size(plain->type);
    const char *source = plain->data;
    do {
        int64_t x = index[3] + shift, channel = x % 2 * (LANES / 2) + index[1];
        int64_t place = ((index[0] * LANES + channel) * dims[2] + index[2]) * dims[3] + x / 2;
        memcpy((char *)paired->tensor.data + (size_t)place * size, source, size);
        source += size;
    } while (index_next(index, plain->dims, 4));
    return graph_add_constant(graph, weights->name, paired);
}

Status conv_pack(CudaBackend *backend, Graph *graph, Node *node, Error *error) {
    Value *weights = node->inputs[CONV_WEIGHTS];
    Shape shape = weights->shape;
    TRY(weights_pack(backend, graph, node, CONV_BIAS,
                     (WeightForm){.type = node->outputs[0]->shape.type}, error));
    if (!weights->constant || weights->constant->tensor.count == 0 || shape.rank < 3)
        return SARD_OK;
    const Conv *conv = node_is(node, "Conv") ? node->attributes : NULL;
    int order[MAX_RANK];
    channels_last(shape.rank, order);
    if (conv && shape.rank <= 4 &&
        conv_is_depthwise(conv->group, shape.dims[0].number, shape.dims[1].number))
        depthwise_order(shape.rank, order);
    WeightForm form = {product_type(backend, shape.type), order, 0};
    if (conv && conv->group == 1 && conv_has_few_channels(shape.dims[1].number)) {
        if (conv_tiles_the_image(conv, &shape)) form.order = NULL;
        else if (type_is_16_bit(form.type)) form.pitch = round_up(shape.dims[1].number, LANES);
    }
    if (form.pitch && conv_pairs_pixels(node))
        node_set_input(node, CONV_WEIGHTS, pair_pixels(graph, conv, weights));
    TRY(weights_pack(backend, graph, node, CONV_WEIGHTS, form, error));
    // The node's shapes still follow from the model's weights.
    shape_copy_dims(&node->inputs[CONV_WEIGHTS]->shape, &shape);
    value_drop_if_unused(weights);
    return SARD_OK;
}
