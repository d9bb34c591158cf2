// Gather and GatherElements.
#include "cpu/halves.h"
#include "ops/indexing.h"

#include <stdatomic.h>
#include <string.h>

// One line of the output: output[i] = data[i * step + indices[i] * stride].
typedef struct {
    const char *data;
    int64_t step, stride, size; // The size is the indexed axis's.
    const Tensor *indices;
    int64_t position, index_step;
    char *output;
    int64_t count;
} Line;

// Stops, and returns false, at an index that is out of range.
static inline __attribute__((always_inline)) bool pick_as(size_t width, const Line *given) {
    const Line line = *given;
    const Tensor indices = {.type = line.indices->type, .data = line.indices->data};
    for (int64_t i = 0; i < line.count; i++) {
        int64_t index = index_at(&indices, line.position + i * line.index_step);
        if (index < 0) index += line.size;
        if ((uint64_t)index >= (uint64_t)line.size) return false;
        memcpy(line.output + i * (int64_t)width,
               line.data + (i * line.step + index * line.stride) * (int64_t)width, width);
    }
    return true;
}

// The width is in bytes.
static void pick(size_t width, const Line *line, atomic_bool *failed) {
    bool done = width == 1   ? pick_as(1, line)
                : width == 2 ? pick_as(2, line)
                : width == 4 ? pick_as(4, line)
                : width == 8 ? pick_as(8, line)
                             : pick_as(width, line);
    if (!done) *failed = true;
}

typedef struct {
    Tensor data, indices;
    char *output;
    const HalfKernels *halves;
    int axis;
    int64_t items, cost;
    void (*work)(const void *job, Share share);
} Gathering;

typedef struct {
    const Gathering *step;
    atomic_bool *failed;
} Job;

static Status run(const void *arguments, const StepContext *context, Error *error) {
    const Gathering *step = arguments;
    const Tensor *indices = &step->indices;
    atomic_bool failed = false;
    cpu_parallel(context, step->items, step->cost, step->work, &(Job){step, &failed});
    for (int64_t i = 0; failed && i < indices->count; i++)
        TRY(index_check(index_at(indices, tensor_offset(indices, i)), i,
                        step->data.dims[step->axis], error));
    return SARD_OK;
}

static void add_step(const BindCall *call, Gathering gathering, Operand data,
                     const Operand *indices) {
    gathering.data = data.tensor;
    gathering.indices = indices->tensor;
    binder_allocate(call->binder, &call->outputs[0], NULL);
    Gathering *step = BINDER_STEP(call->binder, "gather", run, Gathering);
    *step = gathering;
    data.tensor.count = minimum(data.tensor.count, call->outputs[0].tensor.count); // What is read.
    binder_link(call->binder, (void *)&step->data.data, &data);
    binder_link(call->binder, (void *)&step->indices.data, indices);
    binder_link(call->binder, (void *)&step->output, &call->outputs[0]);
}

static int axis_of(const BindCall *call) {
    return axis_wrap(((const Gather *)call->attributes)->axis, call->inputs[0].tensor.rank);
}

// ---- Gather: the data is [outer, size, row], and the output [outer, indices, row] ----

static int64_t row_size(const Gathering *step) {
    return count_from(&step->data, step->axis + 1) * (int64_t)element_size(step->data.type);
}

static void gather_rows(const void *argument, Share share) {
    const Job *job = argument;
    const Gathering *step = job->step;
    int64_t count = step->indices.count, size = step->data.dims[step->axis];
    int64_t width = row_size(step);
    for (int64_t outer = share.first / count; outer * count < share.end; outer++) {
        int64_t first = maximum(share.first - outer * count, 0);
        Line line = {.data = (const char *)step->data.data + outer * size * width,
                     .stride = 1,
                     .size = size,
                     .indices = &step->indices,
                     .position = first,
                     .index_step = 1,
                     .output = step->output + (outer * count + first) * width,
                     .count = minimum(share.end - outer * count, count) - first};
        pick((size_t)width, &line, job->failed);
    }
}

// With one index, the line runs along the outer axes.
static void gather_one(const void *argument, Share share) {
    const Job *job = argument;
    const Gathering *step = job->step;
    int64_t size = step->data.dims[step->axis], width = row_size(step);
    Line line = {.data = (const char *)step->data.data + share.first * size * width,
                 .step = size,
                 .stride = 1,
                 .size = size,
                 .indices = &step->indices,
                 .output = step->output + share.first * width,
                 .count = share.end - share.first};
    pick((size_t)width, &line, job->failed);
}

// ---- Embedding tables that 16 bits hold exactly ----

static void narrow_rows(const void *argument, const Matrix *part, int64_t row, int64_t column) {
    (void)row;
    const Filling *filling = argument;
    filling->cpu->kernels->halves->convert(SARD_FLOAT32, part->bytes, filling->type,
                                           (uint16_t *)filling->target + column, part->columns);
}

static void fill_table(const Filling *filling) {
    const Datum *table = filling->weight->constant;
    pack_in_parts(filling->cpu, &(Matrix){table->tensor.data, 1, table->tensor.count, 1, 1},
                  sizeof(float), table, narrow_rows, filling);
}

static Status prepare_gather(Cpu *cpu, Graph *graph, Node *node, Error *error) {
    const Value *table = node->inputs[0];
    if (!value_is_constant(table) || table->shape.type != SARD_FLOAT32 || table->shape.rank != 2 ||
        axis_wrap(((const Gather *)node->attributes)->axis, 2) != 0 ||
        !halves_are_worthwhile(table))
        return SARD_OK;
    ElementType type = halves_exact_type(cpu, table);
    if (type == SARD_FLOAT32) return SARD_OK;
    Label name = {""};
    label_append(&name, "%s" PACKING_ROWS, packing_prefix(type));
    size_t size = memory_size((size_t)shape_count(&table->shape).number, element_size(type));
    return cpu_pack(cpu, graph, node, 0, &(Packing){name.text, size, fill_table}, error);
}

static void gather_halves(const void *argument, Share share) {
    const Job *job = argument;
    const Gathering *step = job->step;
    const int64_t size = step->data.dims[0], width = step->data.dims[1];
    for (int64_t i = share.first; i < share.end; i++) {
        int64_t index = index_at(&step->indices, i);
        if (index < -size || index >= size) *job->failed = true;
        else
            step->halves->convert(step->data.type,
                                  (const uint16_t *)step->data.data +
                                      (index < 0 ? index + size : index) * width,
                                  SARD_FLOAT32, (float *)step->output + i * width, width);
    }
}

static Status bind_gather(const BindCall *call, Error *error) {
    if (call->inputs[0].tensor.count == 0) return binder_use_reference(call, error);
    Operand data = binder_arrange(call->binder, &call->inputs[0], NULL);
    Operand indices = binder_arrange(call->binder, &call->inputs[1], NULL);
    int axis = axis_of(call);
    Gathering gathering = {.axis = axis,
                           .items = count_before(&data.tensor, axis) * indices.tensor.count,
                           .cost = 4 + count_from(&data.tensor, axis + 1),
                           .work = indices.tensor.count == 1 ? gather_one : gather_rows};
    if (call->node->inputs[0]->packing) {
        data.tensor.type = halves_type_of(call->node->inputs[0]);
        gathering.halves = cpu_of(call)->kernels->halves;
        gathering.work = gather_halves;
    }
    add_step(call, gathering, data, &indices);
    return SARD_OK;
}

// ---- GatherElements, whose operands are read where they lie ----

static void gather_elements(const void *argument, Share share) {
    const Job *job = argument;
    const Gathering *step = job->step;
    const Tensor *data = &step->data, *indices = &step->indices;
    int last = indices->rank - 1;
    int64_t width = (int64_t)element_size(data->type), length = indices->dims[last];
    Tensor walk = *indices; // Through the data, apart from the indexed axis.
    for (int i = 0; i <= last; i++) walk.strides[i] = i == step->axis ? 0 : data->strides[i];
    for (int64_t row = share.first; row < share.end; row++) {
        Line line = {.data = (const char *)data->data + tensor_offset(&walk, row * length) * width,
                     .step = walk.strides[last],
                     .stride = data->strides[step->axis],
                     .size = data->dims[step->axis],
                     .indices = indices,
                     .position = tensor_offset(indices, row * length),
                     .index_step = indices->strides[last],
                     .output = step->output + row * length * width,
                     .count = length};
        pick((size_t)width, &line, job->failed);
    }
}

static Status bind_elements(const BindCall *call, Error *error) {
    if (call->inputs[0].tensor.count == 0) return binder_use_reference(call, error);
    const Tensor *indices = &call->inputs[1].tensor;
    int64_t length = indices->dims[indices->rank - 1];
    Gathering gathering = {.axis = axis_of(call),
                           .items = indices->count / length,
                           .cost = 32 + 4 * length,
                           .work = gather_elements};
    add_step(call, gathering, call->inputs[0], &call->inputs[1]);
    return SARD_OK;
}

const CpuOperator cpu_gather[] = {
    {"Gather", cpu_accepts_elements, prepare_gather, {bind_gather}},
    {"GatherElements", cpu_accepts_elements, NULL, {bind_elements}},
    {0},
};
