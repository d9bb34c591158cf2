#include "grow.h"

#include <math.h>
#include <string.h>

enum {
    MOST_VALUES = 24,
    MOST_ELEMENTS = 1 << 13,
    MOST_PRODUCTS = 1 << 19,
    SMALL = 2,
    EXACT = 1 << 22
};

int64_t choose(Garden *garden, int64_t low, int64_t high) {
    if (garden->choices.length == 0) return low;
    garden->choices.length--;
    return low + (uint8_t)*garden->choices.bytes++ % (high - low + 1);
}

#define CHOOSE_NAME(garden, ...) \
    ((const char *[]){           \
        __VA_ARGS__})[choose(garden, 0, COUNT_OF(((const char *[]){__VA_ARGS__})) - 1)]

Datum *small_numbers(Arena *arena, int rank, const int64_t *dims, uint64_t seed) {
    Datum *datum = datum_tensor(arena, SARD_FLOAT32, rank, dims);
    for (int64_t i = 0; i < datum->tensor.count; i++) {
        seed = hash_mix(seed, (uint64_t)i + 1);
        ((float *)datum->tensor.data)[i] = (float)(seed % 5) - SMALL;
    }
    return datum;
}

// ---- Operands ----

static Tensor tensor_of(Grown grown) {
    Tensor tensor = {0};
    shape_to_tensor(&grown.value->shape, &tensor);
    return tensor;
}

static Grown add_input(Garden *garden, const Tensor *like) {
    Graph *graph = garden->builder.graph;
    Shape shape = {.type = SARD_FLOAT32, .rank = like->rank};
    for (int i = 0; i < like->rank; i++) shape.dims[i] = dim_integer(like->dims[i]);
    const char *name = arena_format(graph->arena, "x%zu", graph->inputs.count);
    return (Grown){graph_add_input(graph, name, &shape), SMALL};
}

// Through bytes and back, at a scale that rounds no whole number.
static Grown requantize(Garden *garden, Grown x) {
    Builder *builder = &garden->builder;
    bool is_signed = choose(garden, 0, 1);
    Value *scale = emit_scalar(builder, SARD_FLOAT32, choose(garden, 0, 1) ? 0.5 : 1);
    Value *zero = emit_scalar(builder, is_signed ? SARD_INT8 : SARD_UINT8,
                              (is_signed ? 0 : 128) + 2 * (double)choose(garden, -1, 1));
    Value *bytes = emit(builder, VALUES(x.value, scale, zero), "QuantizeLinear");
    return (Grown){emit(builder, VALUES(bytes, scale, zero), "DequantizeLinear"), x.bound};
}

// An earlier value of these sizes, a new input, or a weight, which may be quantised.
static Grown operand(Garden *garden, int rank, const int64_t *dims) {
    Tensor wanted = tensor_dense(SARD_FLOAT32, rank, dims, NULL);
    int64_t kind = choose(garden, -1, 4);
    for (size_t i = 0; kind >= 3 && i < garden->values.count; i++) {
        Grown earlier = garden->values.items[kind == 3 ? i : garden->values.count - 1 - i];
        Tensor tensor = tensor_of(earlier);
        if (tensor_same_dims(&tensor, &wanted)) return earlier;
    }
    if (kind == 2) return add_input(garden, &wanted);
    Graph *graph = garden->builder.graph;
    Datum *weight = small_numbers(graph->arena, rank, dims, graph->value_count);
    Grown constant = {graph_add_constant(graph, "", weight), SMALL};
    return kind < 0 ? requantize(garden, constant) : constant;
}

static int choose_axis(Garden *garden, const Tensor *tensor) {
    return (int)choose(garden, 0, tensor->rank - 1);
}

// ---- Nodes. Each takes a value of rank 1 to 4, and may decline by giving it back. ----

static Grown unary(Garden *garden, Grown x, Tensor tensor) {
    (void)tensor;
    const char *name = CHOOSE_NAME(garden, "Relu", "Neg", "Abs", "Identity", "Sign", "Floor");
    return (Grown){emit(&garden->builder, VALUES(x.value), "%s", name), x.bound};
}

static Grown quantization(Garden *garden, Grown x, Tensor tensor) {
    (void)tensor;
    return requantize(garden, x);
}

static Grown limitation(Garden *garden, Grown x, Tensor tensor) {
    Builder *builder = &garden->builder;
    Value *low = emit_scalar(builder, SARD_FLOAT32, (double)choose(garden, -SMALL, 0));
    if (choose(garden, 0, 1))
        return (Grown){
            emit(builder, VALUES(x.value, low, emit_scalar(builder, SARD_FLOAT32, SMALL)), "Clip"),
            isfinite(x.bound) ? SMALL : INFINITY};
    Grown y = operand(garden, tensor.rank, tensor.dims);
    Value *test = emit(builder, VALUES(x.value, low), "%s", CHOOSE_NAME(garden, "Less", "Equal"));
    return (Grown){emit(builder, VALUES(test, y.value, x.value), "Where"), fmax(x.bound, y.bound)};
}

static Grown inexact(Garden *garden, Grown x, Tensor tensor) {
    const char *name = CHOOSE_NAME(garden, "Softmax", "Gelu", "Sigmoid", "Tanh", "HardSwish", "Erf",
                                   "LogSoftmax axis=0", "LayerNormalization");
    Value *scale = *name == 'L' && name[1] == 'a'
                       ? operand(garden, 1, &tensor.dims[tensor.rank - 1]).value
                       : NULL;
    Values inputs = {(Value *[]){x.value, scale}, scale ? 2 : 1};
    return (Grown){emit(&garden->builder, inputs, "%s", name), INFINITY};
}

static Grown binary(Garden *garden, Grown x, Tensor tensor) {
    int64_t ones = choose(garden, 0, 31), dropped = ones < 16 ? choose(garden, 0, tensor.rank) : 0;
    for (int i = 0; ones < 16 && i < tensor.rank; i++)
        if (ones >> i & 1) tensor.dims[i] = 1;
    Grown y = operand(garden, tensor.rank - (int)dropped, tensor.dims + dropped);
    const char *name = CHOOSE_NAME(garden, "Add", "Mul", "Sub", "Max", "Min", "Div");
    Values inputs = choose(garden, 0, 1) ? VALUES(y.value, x.value) : VALUES(x.value, y.value);
    return (Grown){emit(&garden->builder, inputs, "%s", name),
                   *name == 'D' ? INFINITY : x.bound * y.bound};
}

static Grown product(Garden *garden, Grown x, Tensor tensor) {
    if (tensor.rank < 2) return x;
    int last = tensor.rank - 1, skipped = choose(garden, 0, 2) ? last - 1 : 0;
    int64_t depth = tensor.dims[last - 1] = tensor.dims[last];
    tensor.dims[last] = choose(garden, 1, 40);
    if (count_from(&tensor, skipped) > MOST_ELEMENTS) return x;
    Grown y = operand(garden, tensor.rank - skipped, tensor.dims + skipped);
    return (Grown){emit(&garden->builder, VALUES(x.value, y.value), "MatMul"),
                   x.bound * y.bound * (double)depth};
}

typedef struct {
    int sides[2];
    Label attributes;
} Geometry;

// Half of them are square, and padded evenly or not at all, which is what has kernels of its own.
static bool choose_geometry(Garden *garden, const Tensor *image, Geometry *geometry) {
    int *sides = geometry->sides, strides[2], dilations[2], pads[4];
    bool is_usual = choose(garden, 0, 1);
    for (int i = 0; i < 2; i++) {
        bool repeats = is_usual && i == 1;
        sides[i] = repeats ? sides[0] : (int[]){1, 2, 3, 3, 5, 7}[choose(garden, 0, 5)];
        strides[i] = repeats ? strides[0] : (int)choose(garden, 1, is_usual ? 2 : 3);
        dilations[i] = repeats ? dilations[0] : (int)maximum(choose(garden, -1, 2), 1);
        pads[i] = repeats ? pads[0] : (int)choose(garden, 0, 1) * (sides[i] / 2);
        pads[i + 2] = is_usual ? pads[i] : (int)choose(garden, 0, sides[i] - 1);
        if ((sides[i] - 1) * dilations[i] >= image->dims[i + 2] + pads[i] + pads[i + 2])
            return false;
    }
    label_append(&geometry->attributes,
                 "kernel_shape=[%d,%d] strides=[%d,%d] dilations=[%d,%d] pads=[%d,%d,%d,%d]",
                 sides[0], sides[1], strides[0], strides[1], dilations[0], dilations[1], pads[0],
                 pads[1], pads[2], pads[3]);
    return true;
}

static Grown pooling(Garden *garden, Grown x, Tensor tensor) {
    Geometry geometry = {0};
    if (tensor.rank != 4 || !choose_geometry(garden, &tensor, &geometry)) return x;
    const char *name = CHOOSE_NAME(garden, "Max", "Average");
    // A dilated window may hold nothing but padding.
    bool is_exact = *name == 'M' && strstr(geometry.attributes.text, "dilations=[1,1]");
    return (Grown){emit(&garden->builder, VALUES(x.value), "%sPool ceil_mode=%d %s", name,
                        (int)choose(garden, 0, 1), geometry.attributes.text),
                   is_exact ? x.bound : INFINITY};
}

static Grown convolution(Garden *garden, Grown x, Tensor tensor) {
    Geometry geometry = {0};
    if (tensor.rank != 4 || tensor.dims[1] > 64 || !choose_geometry(garden, &tensor, &geometry))
        return x;
    int64_t channels = tensor.dims[1], width = (int64_t[]){0, 0, 1, 2, 4, 8}[choose(garden, 0, 5)];
    if (width == 0 || channels % width) width = channels;
    int64_t groups = channels / width, area = (int64_t)geometry.sides[0] * geometry.sides[1];
    int64_t filters = groups > 1 ? channels * choose(garden, 1, 2) : choose(garden, 1, 36);
    if (tensor.count * filters / groups * area > MOST_PRODUCTS) return x;
    bool spreads = choose(garden, 0, 4) == 4;
    int64_t dims[] = {spreads ? channels : filters, spreads ? filters / groups : width,
                      geometry.sides[0], geometry.sides[1]};
    Grown weights = operand(garden, 4, dims);
    Grown bias = choose(garden, 0, 1) ? operand(garden, 1, &filters) : (Grown){0};
    Values inputs = {(Value *[]){x.value, weights.value, bias.value}, bias.value ? 3 : 2};
    bool rounds = area == 9 && width >= 16; // Winograd's method may take it.
    return (Grown){emit(&garden->builder, inputs, "Conv%s group=%d %s", spreads ? "Transpose" : "",
                        (int)groups, geometry.attributes.text),
                   rounds ? INFINITY
                          : x.bound * weights.bound * (double)(area * width) + bias.bound};
}

static Grown reduction(Garden *garden, Grown x, Tensor tensor) {
    Builder *builder = &garden->builder;
    int axis = choose_axis(garden, &tensor);
    const char *name = CHOOSE_NAME(garden, "Sum", "Max", "Min", "Mean");
    return (Grown){emit(builder, VALUES(x.value, EMIT_INTEGERS(builder, axis)),
                        "Reduce%s keepdims=%d", name, (int)choose(garden, tensor.rank == 1, 1)),
                   text_equal(name, "Mean") ? INFINITY : x.bound * (double)tensor.dims[axis]};
}

static Grown transposition(Garden *garden, Grown x, Tensor tensor) {
    int one = choose_axis(garden, &tensor), other = choose_axis(garden, &tensor);
    Label order = {""};
    for (int i = 0; i < tensor.rank; i++)
        label_append(&order, "%s%d", i ? "," : "", i == one ? other : i == other ? one : i);
    return (Grown){emit(&garden->builder, VALUES(x.value), "Transpose perm=[%s]", order.text),
                   x.bound};
}

// Keeps some leading axes, and joins the rest or cuts them anew.
static Grown reshaping(Garden *garden, Grown x, Tensor tensor) {
    int rank = (int)choose(garden, 0, minimum(tensor.rank - 1, 2));
    int64_t sizes[4] = {0}, rest = count_from(&tensor, rank), part = choose(garden, 0, 8);
    sizes[rank++] = -1;
    if (part && rest % part == 0) sizes[rank++] = part;
    Value *shape = emit_integers(&garden->builder, sizes, (size_t)rank);
    return (Grown){emit(&garden->builder, VALUES(x.value, shape), "Reshape"), x.bound};
}

static Grown selection(Garden *garden, Grown x, Tensor tensor) {
    Builder *builder = &garden->builder;
    int axis = choose_axis(garden, &tensor);
    int64_t start = choose(garden, 0, tensor.dims[axis] - 1), step = choose(garden, -1, 2);
    if (step == 0)
        return (Grown){emit(builder, VALUES(x.value, EMIT_INTEGERS(builder, start, -1)),
                            "Gather axis=%d", axis),
                       x.bound};
    Value *end = EMIT_INTEGERS(builder, step < 0 ? INT64_MIN : INT64_MAX);
    return (Grown){emit(builder,
                        VALUES(x.value, EMIT_INTEGERS(builder, start), end,
                               EMIT_INTEGERS(builder, axis), EMIT_INTEGERS(builder, step)),
                        "Slice"),
                   x.bound};
}

static Grown extension(Garden *garden, Grown x, Tensor tensor) {
    Builder *builder = &garden->builder;
    int axis = choose_axis(garden, &tensor);
    int64_t more = choose(garden, 0, 5), pads[8] = {0};
    if (more > 3) {
        pads[axis] = pads[tensor.rank + axis] = more - 3;
        Value *amounts = emit_integers(builder, pads, 2 * (size_t)tensor.rank);
        return (Grown){emit(builder, VALUES(x.value, amounts), "Pad"), x.bound};
    }
    if (more) tensor.dims[axis] = more;
    Grown y = operand(garden, tensor.rank, tensor.dims);
    return (Grown){emit(builder, VALUES(x.value, y.value), "Concat axis=%d", axis),
                   fmax(x.bound, y.bound)};
}

static Grown repetition(Garden *garden, Grown x, Tensor tensor) {
    Builder *builder = &garden->builder;
    int64_t times[4], sizes[4], first = choose(garden, 0, 2);
    for (int i = 0; i < tensor.rank; i++) {
        times[i] = i < first ? 1 : choose(garden, 1, 2);
        sizes[i] = tensor.dims[i] * times[i];
    }
    bool tiles = choose(garden, 0, 1);
    Value *list = emit_integers(builder, tiles ? times : sizes, (size_t)tensor.rank);
    return (Grown){tiles ? emit(builder, VALUES(x.value, list), "Tile")
                         : emit(builder, VALUES(x.value, NULL, NULL, list), "Resize"),
                   x.bound};
}

static Grown (*const growers[])(Garden *garden, Grown x, Tensor tensor) = {
    unary,       inexact, quantization, limitation,    binary,    binary,    product,   convolution,
    convolution, pooling, reduction,    transposition, reshaping, selection, extension, repetition};

void grow_graph(Garden *garden) {
    Arena *arena = garden->builder.graph->arena;
    Tensor first = {.rank = 4 - (int)choose(garden, 0, 3)};
    for (int i = 0; i < first.rank; i++)
        first.dims[i] = choose(garden, 1, first.rank > 2 && i == 0 ? 3 : i == 1 ? 36 : 9);
    LIST_PUSH(arena, &garden->values, add_input(garden, &first));
    while (garden->choices.length && garden->values.count < MOST_VALUES) {
        // Mostly the newest, which makes the chains that are fused.
        size_t count = garden->values.count, back = (size_t)maximum(choose(garden, -12, 4), 0);
        Grown x = garden->values.items[count - 1 - back % count];
        Grown y = growers[choose(garden, 0, COUNT_OF(growers) - 1)](garden, x, tensor_of(x));
        if (garden->builder.status) return;
        if (y.bound > EXACT) y.bound = INFINITY;
        int64_t size = tensor_of(y).count;
        if (y.value != x.value && size > 0 && size <= MOST_ELEMENTS)
            LIST_PUSH(arena, &garden->values, y);
    }
}
