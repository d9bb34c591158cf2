#include "cpu/packing.h"

#include <string.h>

// Weights lie together in slabs, so that even small ones are in huge pages, which are far quicker
// to fault in and to stream through.
enum { FIRST_SLAB = 64 << 10, SMALL_MODEL = 1 << 20, LARGE_SLAB = 64 << 20 };

static void release_slab(void *cpu) { datum_release(((Cpu *)cpu)->slab); }

static void add_slab(Cpu *cpu, size_t needed) {
    if (!cpu->slab) arena_defer(cpu->arena, release_slab, cpu);
    int64_t size = cpu->slab ? 4 * cpu->slab->tensor.count : FIRST_SLAB;
    size = maximum(size, (int64_t)needed);
    // Pages that are never touched cost nothing.
    if (size > SMALL_MODEL) size = maximum(LARGE_SLAB, (int64_t)needed);
    Datum *slab = datum_tensor(NULL, SARD_UINT8, 1, &size);
    datum_release(cpu->slab);
    cpu->slab = slab;
    cpu->slab_used = 0;
    if (size <= SMALL_MODEL) memset(slab->tensor.data, 0, (size_t)size); // Fresh pages are zero.
}

static Datum *take_memory(Cpu *cpu, size_t size) {
    size_t padded = (size_t)round_up((int64_t)size, CACHE_LINE);
    if (!cpu->slab || cpu->slab_used + padded > (size_t)cpu->slab->tensor.count)
        add_slab(cpu, padded);
    Tensor bytes = tensor_dense(SARD_UINT8, 1, (int64_t[]){(int64_t)size},
                                (char *)cpu->slab->tensor.data + cpu->slab_used);
    cpu->slab_used += padded;
    return datum_borrow(cpu->arena, &bytes, STORAGE_SHARED, cpu->slab);
}

// A weight that has been packed. The source is held for as long as anybody else has it, so that its
// address cannot come to mean another.
typedef struct {
    Datum *packed;
    Datum *source;
} Shared;

static void release_source(void *shared) { datum_release(((Shared *)shared)->source); }

static Shared *find_shared(Cpu *cpu, const Value *weight, const char *name) {
    Label key = {""};
    label_append(&key, "%p %s", weight->constant ? (void *)weight->constant : (void *)weight, name);
    void **slot = map_insert_text(cpu->arena, &cpu->packed, key.text);
    if (!*slot) {
        *slot = ARENA_NEW(cpu->arena, Shared);
        arena_defer(cpu->arena, release_source, *slot);
    }
    return *slot;
}

// A weight may be the unfolded result of other constants, such as their concatenation.
static void drop_if_unused(Graph *graph, Value *value) {
    Node *producer = value->producer;
    value_drop_if_unused(value);
    if (!producer || value->use_count > 0) return;
    for (int i = 0; i < producer->input_count; i++) {
        Value *input = producer->inputs[i];
        node_set_input(producer, i, NULL);
        value_drop_if_unused(input);
    }
    graph_remove_node(graph, producer);
}

Status packing_check_size(const Value *weight, size_t expected, Error *error) {
    size_t size = tensor_bytes(&weight->packed->tensor);
    if (size == expected) return SARD_OK;
    return error_set(error, SARD_INVALID_FILE, "its weight is stored in %zu bytes, expected %zu",
                     size, expected);
}

Status cpu_pack(Cpu *cpu, Graph *graph, Node *node, int input, const Packing *packing,
                Error *error) {
    Value *weight = node->inputs[input];
    cpu->packed_inputs |= (uint64_t)1 << input;
    if (weight->packed && !weight->constant) {
        if (text_equal(weight->packing, packing->name))
            return packing_check_size(weight, packing->size, error);
        // Another release chose another layout.
        TRY(cpu_unpack_input(graph, node, input, error));
        weight = node->inputs[input];
    }
    Shared *shared = find_shared(cpu, weight, packing->name);
    if (!shared->packed) {
        shared->packed = take_memory(cpu, packing->size);
        shared->source = datum_retain(weight->constant);
        Filling filling = {cpu, node, weight, .target = shared->packed->tensor.data};
        packing_without_type(packing->name, &filling.type);
        if (packing->size > 0) packing->fill(&filling);
    }
    Value *packed = graph_add_value(graph, weight->name);
    packed->shape.type = weight->shape.type;
    shape_copy_dims(&packed->shape, &weight->shape);
    packed->packing = arena_text(graph->arena, packing->name, strlen(packing->name));
    packed->packed = datum_retain(shared->packed);
    node_set_input(node, input, packed);

    drop_if_unused(graph, weight);
    if (shared->source && datum_is_unshared(shared->source)) {
        datum_release(shared->source);
        *shared = (Shared){0};
    }
    return SARD_OK;
}

const char *packing_prefix(ElementType type) {
    return type == SARD_FLOAT16 ? PACKING_FLOAT16 : type == SARD_BFLOAT16 ? PACKING_BFLOAT16 : "";
}

const char *packing_without_type(const char *name, ElementType *type) {
    *type = text_starts_with(name, PACKING_FLOAT16)    ? SARD_FLOAT16
            : text_starts_with(name, PACKING_BFLOAT16) ? SARD_BFLOAT16
                                                       : SARD_FLOAT32;
    return name + strlen(packing_prefix(*type));
}

// ---- Matrices ----

// A part is a stretch of the source's memory, so that its pages can be given back.
enum { PART_ELEMENTS = 1 << 17, PARTS_PER_ROUND = 32 };

typedef struct {
    Matrix matrix;
    size_t element_size;
    PartPacker pack;
    const void *job;
    bool by_rows;
    int64_t part_size, first_part;
} Parts;

static Matrix submatrix(const Matrix *matrix, size_t element_size, bool rows, int64_t first,
                        int64_t size) {
    Matrix part = *matrix;
    int64_t *extent = rows ? &part.rows : &part.columns;
    *extent = minimum(*extent - first, size);
    part.bytes += first * (rows ? part.row_stride : part.column_stride) * (int64_t)element_size;
    return part;
}

static void pack_part(const void *argument, int64_t index, int thread) {
    (void)thread;
    const Parts *parts = argument;
    int64_t first = (parts->first_part + index) * parts->part_size;
    Matrix part =
        submatrix(&parts->matrix, parts->element_size, parts->by_rows, first, parts->part_size);
    parts->pack(parts->job, &part, parts->by_rows ? first : 0, parts->by_rows ? 0 : first);
}

void pack_in_parts(const Cpu *cpu, const Matrix *matrix, size_t element_size, const Datum *source,
                   PartPacker pack, const void *job) {
    Parts parts = {*matrix, element_size, pack, job,
                   .by_rows = matrix->row_stride > matrix->column_stride};
    int64_t extent = parts.by_rows ? matrix->rows : matrix->columns;
    int64_t stride = maximum(parts.by_rows ? matrix->row_stride : matrix->column_stride, 1);
    parts.part_size = round_up(divide_up(PART_ELEMENTS, stride), PANEL);
    size_t part_bytes = (size_t)(parts.part_size * stride) * element_size;
    for (int64_t total = divide_up(extent, parts.part_size); parts.first_part < total;) {
        int64_t count = minimum(total - parts.first_part, PARTS_PER_ROUND);
        pool_run(cpu->backend.threads, count, pack_part, &parts);
        if (source && parts.first_part + count < total)
            datum_discard(source, (size_t)parts.first_part * part_bytes,
                          (size_t)count * part_bytes);
        parts.first_part += count;
    }
    if (source) datum_discard(source, 0, tensor_bytes(&source->tensor));
}

typedef struct {
    const GemmKernels *kernels;
    float *panels;
    int64_t panel_stride;
} FloatPanels;

static void pack_floats(const void *job, const Matrix *part, int64_t row, int64_t column) {
    const FloatPanels *target = job;
    target->kernels->pack(part,
                          target->panels + column / PANEL * target->panel_stride + row * PANEL,
                          target->panel_stride);
}

void pack_matrix(const Cpu *cpu, const Matrix *matrix, const Datum *source, float *panels,
                 int64_t panel_stride, int64_t first_column) {
    if (matrix->rows == 0 || matrix->columns == 0) return;
    // The columns that complete a panel which others have begun.
    int64_t lead = minimum(-first_column & (PANEL - 1), matrix->columns);
    Matrix head = submatrix(matrix, sizeof(float), false, 0, lead);
    Matrix rest = submatrix(matrix, sizeof(float), false, lead, INT64_MAX);
    if (lead)
        cpu->kernels->gemm->copy(
            &head, panels + first_column / PANEL * panel_stride + first_column % PANEL, PANEL);
    FloatPanels target = {cpu->kernels->gemm,
                          panels + divide_up(first_column, PANEL) * panel_stride, panel_stride};
    pack_in_parts(cpu, &rest, sizeof(float), source, pack_floats, &target);
}
