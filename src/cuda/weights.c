// Moves constants to the GPU, converted and rearranged on the way by all cores.
#include "base/checksum.h"
#include "base/pool.h"
#include "cuda/operators.h"
#include "ops/matmul.h"
#include "ops/movement.h"

#include <inttypes.h>
#include <string.h>

enum { TILE = 64, SMALL_CONSTANT = 64 };

static const uint32_t float_infinity = 0x7F800000, half_overflow = 0x477FF000,
                      half_normal = 0x38800000;

// Both round to nearest even. elements_convert does the same, but goes through doubles.
static uint16_t to_half(uint32_t bits) {
    uint32_t sign = bits >> 16 & 0x8000, magnitude = bits & INT32_MAX;
    if (magnitude >= half_overflow)
        return (uint16_t)(sign | (magnitude > float_infinity ? 0x7E00 : 0x7C00));
    if (magnitude >= half_normal)
        return (uint16_t)(sign | (magnitude - 0x38000000 + 0xFFF + (magnitude >> 13 & 1)) >> 13);
    float aligned; // Adding a half leaves the subnormal's bits at the bottom of the mantissa.
    memcpy(&aligned, &magnitude, sizeof aligned);
    aligned += 0.5f;
    memcpy(&magnitude, &aligned, sizeof aligned);
    return (uint16_t)(sign | (magnitude & 0x7FF));
}

static uint16_t to_bfloat(uint32_t bits) {
    if ((bits & INT32_MAX) > float_infinity) return 0x7FC0;
    return (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

// Returns whether a finite number became infinite.
static bool narrow_row(const char *source, int64_t stride, ElementType type, uint16_t *target,
                       int64_t count) {
    uint16_t infinity = type == SARD_FLOAT16 ? 0x7C00 : 0x7F80;
    bool overflows = false;
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, source + i * stride * (int64_t)sizeof bits, sizeof bits);
        target[i] = type == SARD_FLOAT16 ? to_half(bits) : to_bfloat(bits);
        overflows |= (target[i] & INT16_MAX) == infinity && (bits & INT32_MAX) != float_infinity;
    }
    return overflows;
}

// Both tensors have the target's order of axes. A task takes TILE rows, a square at a time.
typedef struct {
    Tensor source, target;
    _Atomic bool *overflows;
} Packing;

static void pack_rows(const void *argument, int64_t index, int thread) {
    (void)thread;
    const Packing *packing = argument;
    const Tensor *source = &packing->source, *target = &packing->target;
    int last = source->rank - 1;
    int64_t width = source->dims[last], stride = source->strides[last], starts[TILE];
    int64_t rows = minimum(TILE, source->count / width - index * TILE);
    size_t from_size = element_size(source->type), to_size = element_size(target->type);
    for (int64_t row = 0; row < rows; row++)
        starts[row] = tensor_offset(source, (index * TILE + row) * width);
    for (int64_t first = 0; first < width; first += TILE)
        for (int64_t row = 0; row < rows; row++) {
            const char *from =
                (const char *)source->data + (size_t)(starts[row] + first * stride) * from_size;
            void *to = (char *)target->data +
                       (size_t)((index * TILE + row) * target->dims[last] + first) * to_size;
            int64_t count = minimum(TILE, width - first);
            if (source->type == target->type) elements_copy(from, stride, to, 1, count, to_size);
            else if (narrow_row(from, stride, target->type, to, count)) *packing->overflows = true;
        }
}

// One buffer serves all weights in turn, since fresh pages take longer to get than to fill.
static void *packing_room(CudaBackend *backend, size_t size) {
    if (size > backend->room_size) {
        arena_free(backend->room_arena);
        backend->room = arena_reserve(backend->room_arena, size, 1);
        backend->room_size = size;
    }
    return backend->room;
}

// Packs a constant to where the target's data points. Returns whether a finite number overflowed.
static bool pack_part(const CudaBackend *backend, const Tensor *part, const Tensor *target,
                      const int *order) {
    _Atomic bool overflows = false;
    Packing packing = {*part, *target, &overflows};
    if (order) tensor_permute(&packing.source, order);
    if (order) tensor_permute(&packing.target, order);
    int64_t tasks = divide_up(part->count / packing.source.dims[part->rank - 1], TILE);
    pool_run(backend->gpu->host_cores, tasks, pack_rows, &packing);
    return overflows;
}

// Returns the weights in that form, with their elements on the host.
static Tensor rearrange(CudaBackend *backend, Value *weights, WeightForm form) {
    const Node *join = weights->producer;
    Tensor plain, packed;
    shape_to_tensor(&weights->shape, &plain);
    packed = plain;
    if (form.pitch) packed.dims[form.order[packed.rank - 1]] = form.pitch;
    packed = tensor_dense(form.type, packed.rank, packed.dims,
                          join ? NULL : weights->constant->tensor.data);
    tensor_set_order(&packed, form.order);
    if (!join && packed.type == plain.type && packed.count == plain.count &&
        tensor_is_dense(&packed))
        return packed;

    packed.data = packing_room(backend, tensor_bytes(&packed));
    if (packed.count > plain.count) memset(packed.data, 0, tensor_bytes(&packed));
    Tensor target = packed;
    bool overflows = false;
    for (int i = 0; i < (join ? join->input_count : 1); i++) {
        const Tensor *part = &(join ? join->inputs[i] : weights)->constant->tensor;
        overflows |= pack_part(backend, part, &target, form.order);
        target.data = (char *)target.data + (size_t)part->count * element_size(target.type);
    }
    if (!overflows) return packed;
    form.type = plain.type;
    return rearrange(backend, weights, form);
}

bool weights_are_joined(const Value *weights) {
    const Node *join = weights->producer,
               *user = weights->use_count == 1 ? weights->uses->node : NULL;
    if (!node_is(join, "Concat") || !user || !user->entry || !node_is(user, "MatMul") ||
        weights->uses->index != MATMUL_B || weights->shape.rank != 2 ||
        !type_in(weights->shape.type, TYPES_FLOAT))
        return false;
    for (int i = 0; i < join->input_count; i++)
        if (!join->inputs[i]->constant || join->inputs[i]->constant->tensor.count == 0)
            return false;
    return axis_wrap(((const Concat *)join->attributes)->axis, 2) ==
           !((const MatMul *)user->attributes)->transpose_b;
}

static Status upload_anew(CudaBackend *backend, Value *value, const Tensor *tensor, Error *error) {
    size_t size = tensor_bytes(tensor), limit = backend->options.memory_limit;
    backend->weight_bytes += size;
    if (limit && backend->weight_bytes > limit)
        return error_set(error, SARD_NO_MEMORY,
                         "the weights need more GPU memory than gpu_mem_limit, which is %zu bytes",
                         limit);
    const Device *device = backend->base.device;
    value->packed = datum_like(NULL, tensor, device);
    Tensor *packed = &value->packed->tensor;
    memcpy(packed->strides, tensor->strides, sizeof packed->strides);
    return device->copy(device, tensor->data, packed->data, size, error);
}

// The branches of an If often have the same weights, as a decoder's two do.
static Status upload(CudaBackend *backend, Graph *graph, Value *value, const Tensor *tensor,
                     Error *error) {
    if (!backend->uploaded) return upload_anew(backend, value, tensor, error);
    Arena *scratch = arena_child(graph->arena);
    String contents = {tensor->data, tensor_bytes(tensor)};
    const char *key = arena_format(scratch, "%s %s %" PRIx64, tensor_text(tensor).text,
                                   dims_text(tensor->strides, tensor->rank).text,
                                   checksum(scratch, &contents, 1, backend->gpu->host_cores));
    void **same = map_insert_text(graph->arena, backend->uploaded, key);
    arena_free(scratch);
    value->packed = datum_retain(*same);
    if (value->packed) return SARD_OK;
    TRY(upload_anew(backend, value, tensor, error));
    *same = datum_hold(graph->arena, value->packed);
    return SARD_OK;
}

static void drop_join(Graph *graph, Node *join) {
    for (int i = 0; i < join->input_count; i++) {
        Value *part = join->inputs[i];
        node_set_input(join, i, NULL);
        value_drop_if_unused(part);
    }
    graph_remove_node(graph, join);
}

Status weights_pack(CudaBackend *backend, Graph *graph, Node *node, int index, WeightForm form,
                    Error *error) {
    Value *constant = node->inputs[index];
    if (!constant ||
        !(weights_are_joined(constant) ||
          (constant->constant && constant->shape.rank > 0 && constant->constant->tensor.count > 0)))
        return SARD_OK;
    if (constant->shape.type != SARD_FLOAT32) form.type = constant->shape.type;
    Tensor tensor = rearrange(backend, constant, form);
    Value *packed = graph_add_value(graph, constant->name);
    packed->shape = constant->shape;
    packed->shape.type = tensor.type;
    packed->shape.data = NULL;
    Status status = upload(backend, graph, packed, &tensor, error);
    // Nodes that use the weights in the same way, as the steps of an unrolled loop do, share them.
    for (Use *use = constant->uses, *next; use; use = next) {
        next = use->next;
        const Node *user = use->node;
        if (user == node ? use->index == index
                         : form.order && !form.pitch && use->index == index &&
                               user->kernel == node->kernel &&
                               attributes_equal(node->entry, user->attributes, node->attributes))
            node_set_input(use->node, index, packed);
    }
    if (constant->producer) drop_join(graph, constant->producer);
    else value_drop_if_unused(constant);
    return status;
}

static bool is_read_on_device(const Use *use) {
    return gpu_operator(use->node) && !node_input_decides(use->node, use->index);
}

static Status upload_plain(CudaBackend *backend, Graph *graph, Value *value, Error *error) {
    TRY(upload(backend, graph, value, &value->constant->tensor, error));
    if (value->constant->tensor.count <= SMALL_CONSTANT) return SARD_OK;
    for (const Use *use = value->uses; use; use = use->next)
        if (!is_read_on_device(use)) return SARD_OK;
    datum_release(value->constant);
    value->constant = NULL;
    value->shape.data = NULL;
    return SARD_OK;
}

Status weights_upload_rest(CudaBackend *backend, Graph *graph, Error *error) {
    for (Node *node = graph->first; node; node = node->next)
        for (int i = 0; i < node->input_count; i++) {
            Value *value = node->inputs[i];
            if (!value || !value->constant || value->packed || value->constant->tensor.count <= 1)
                continue;
            bool is_viewed = node->entry->view && i == 0 && cuda_type_name(value->shape.type);
            if (is_viewed || is_read_on_device(&node->uses[i]))
                TRY(upload_plain(backend, graph, value, error));
        }
    return SARD_OK;
}
