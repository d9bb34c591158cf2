// Operators that join, pad or repeat tensors, or fill them by position.
#include "ops/movement.h"

#include "cuda/ops/operands.h"
#include "ops/attention.h"
#include "ops/indexing.h"

// Parts that already lie next to each other need no copy.
static bool join_in_place(const BindCall *call, int axis) {
    Operand whole = operand_part(call->inputs, axis, 0, call->outputs[0].tensor.dims[axis]);
    int64_t start = 0;
    for (int i = 0; i < call->input_count; i++) {
        const Operand *part = &call->inputs[i];
        if (part->region != whole.region || part->tensor.type != call->outputs[0].tensor.type ||
            part->offset != whole.offset + start * whole.tensor.strides[axis])
            return false;
        for (int j = 0; j < whole.tensor.rank; j++)
            if (whole.tensor.dims[j] > 1 && part->tensor.strides[j] != whole.tensor.strides[j])
                return false;
        start += part->tensor.dims[axis];
    }
    call->outputs[0] = whole;
    return true;
}

static Status bind_concat(const BindCall *call, Error *error) {
    (void)error;
    int axis = axis_wrap(((const Concat *)call->attributes)->axis, call->outputs[0].tensor.rank);
    if (join_in_place(call, axis)) return SARD_OK;
    int model = 0;
    while (model < call->input_count - 1 && call->inputs[model].tensor.count == 0) model++;
    const Operand *output = cuda_allocate_like(call, 0, &call->inputs[model].tensor);
    Operand targets[2];
    int64_t start = 0;
    for (int i = 0; i < call->input_count; i++) {
        int64_t length = call->inputs[i].tensor.dims[axis];
        targets[i % 2] = operand_part(output, axis, start, length);
        start += length;
        if (i % 2) cuda_bind_copy_pair(call->binder, &call->inputs[i - 1], targets);
        else if (i == call->input_count - 1)
            cuda_bind_copy(call->binder, &call->inputs[i], targets);
    }
    return SARD_OK;
}

void cuda_bind_padding(Binder *binder, PadMode mode, const Operand *input, const int64_t *before,
                       const Operand *filler, const Operand *output) {
    static const DeviceCode code = {"indexing.cuh", "pad", .checks = false};
    static const char *const modes[] = {[PAD_CONSTANT] = "Constant",
                                        [PAD_REFLECT] = "Reflect",
                                        [PAD_EDGE] = "Edge",
                                        [PAD_WRAP] = "Wrap"};
    Operand from = *input, to = *output;
    int order[MAX_RANK];
    tensor_get_order(&to.tensor, order);
    tensor_permute(&from.tensor, order);
    tensor_permute(&to.tensor, order);
    int last = to.tensor.rank - 1;
    Mapping mapping = mapping_for(&to.tensor, last >= 0 && before[order[last]] == 0 &&
                                                  from.tensor.dims[last] == to.tensor.dims[last]);
    PadArguments *arguments = CUDA_LAUNCH(
        binder, &code, cuda_each(binder, mapping.extent.count), PadArguments, "%s, %s, %s, %s, %s",
        modes[mode], type_of(&from), type_of(filler), type_of(&to), truth(mapping.width));
    arguments->mapping = mapping;
    for (int i = 0; i <= last; i++) {
        arguments->before[i] = before[order[i]];
        arguments->sizes[i] = from.tensor.dims[i];
    }
    cuda_link_mapping(binder, &arguments->mapping, &from, &to);
    cuda_link(binder, &arguments->filler, filler);
}

static Status bind_pad(const BindCall *call, Error *error) {
    (void)error;
    Tensor inputs[PAD_AXES + 1];
    for (int i = 0; i <= PAD_AXES; i++) inputs[i] = call->inputs[i].tensor;
    int64_t before[MAX_RANK], after[MAX_RANK];
    pad_amounts(inputs, before, after);
    Operand kept = call->inputs[PAD_DATA];
    for (int i = 0; i < kept.tensor.rank; i++) {
        int64_t cropped = maximum(-before[i], 0);
        kept = operand_part(&kept, i, cropped,
                            maximum(kept.tensor.dims[i] - cropped - maximum(-after[i], 0), 0));
        before[i] += cropped;
    }
    PadMode mode = kept.tensor.count ? ((const Pad *)call->attributes)->mode : PAD_CONSTANT;
    cuda_bind_padding(call->binder, mode, &kept, before, &call->inputs[PAD_VALUE],
                      cuda_allocate_like(call, 0, inputs));
    return SARD_OK;
}

static Status bind_tile(const BindCall *call, Error *error) {
    (void)error;
    cuda_bind_padding(call->binder, PAD_WRAP, call->inputs, (int64_t[MAX_RANK]){0}, &(Operand){0},
                      cuda_allocate_like(call, 0, &call->inputs[0].tensor));
    return SARD_OK;
}

// One element, seen with strides of zero. It takes no step.
static Status bind_fill(const BindCall *call, Error *error) {
    (void)error;
    static const float zero;
    const Datum *value = ((const ConstantOfShape *)call->attributes)->value;
    Tensor shape = call->outputs[0].tensor;
    Tensor scalar = tensor_dense(shape.type, 0, NULL, value ? value->tensor.data : (void *)&zero);
    Operand element = binder_known(call->binder, &scalar);
    call->outputs[0] = operand_broadcast(&element, shape.rank, shape.dims);
    call->outputs[0].tensor.data = NULL;
    return SARD_OK;
}

// A kernel of indexing.cuh that takes PositionArguments. Its operands broadcast to the output.
typedef struct {
    const char *function, *types;
    Operand input, other, scalar;
    int axis, other_axis;
    int64_t number, limit;
    bool flag;
    bool in_lanes; // A position stands for LANES elements of the last axis.
} ByPosition;

static Status bind_by_position(const BindCall *call, const ByPosition *task) {
    Binder *binder = call->binder;
    const Operand *output = cuda_allocate(call, 0, NULL);
    const Tensor *shape = &output->tensor;
    DeviceCode code = {"indexing.cuh", task->function, .checks = true};
    PositionArguments *arguments =
        CUDA_LAUNCH(binder, &code, cuda_each(binder, shape->count / (task->in_lanes ? LANES : 1)),
                    PositionArguments, "%s", task->types ? task->types : type_of(output));
    *arguments = (PositionArguments){.extent = extent_of(shape, 0, shape->rank),
                                     .axis = task->axis,
                                     .other_axis = task->other_axis,
                                     .number = task->number,
                                     .limit = task->limit,
                                     .flag = task->flag};
    Operand input = operand_broadcast(&task->input, shape->rank, shape->dims);
    Operand other = operand_broadcast(&task->other, shape->rank, shape->dims);
    cuda_link_strided(binder, &arguments->output, output);
    cuda_link_strided(binder, &arguments->input, &input);
    cuda_link_strided(binder, &arguments->other, &other);
    cuda_link(binder, &arguments->scalar, &task->scalar);
    if (!task->in_lanes) return SARD_OK;
    int last = shape->rank - 1;
    arguments->extent.count /= LANES;
    arguments->extent.dims[last] /= LANES;
    arguments->output.strides[last] = arguments->input.strides[last] =
        arguments->other.strides[last] = LANES;
    return SARD_OK;
}

static Status bind_trilu(const BindCall *call, Error *error) {
    (void)error;
    int rank = call->inputs[0].tensor.rank;
    return bind_by_position(
        call, &(ByPosition){"triangle", .input = call->inputs[0],
                            .scalar = cuda_convert(call->binder, &call->inputs[1], SARD_INT64),
                            .axis = rank - 1, .other_axis = rank - 2,
                            .flag = ((const Trilu *)call->attributes)->upper});
}

static Status bind_range(const BindCall *call, Error *error) {
    (void)error;
    return bind_by_position(
        call, &(ByPosition){"range", .input = cuda_reshape(call->binder, &call->inputs[0], 0, NULL),
                            .other = cuda_reshape(call->binder, &call->inputs[2], 0, NULL)});
}

static Status bind_one_hot(const BindCall *call, Error *error) {
    (void)error;
    Label types = {""};
    cuda_spell(&types, "%s, %s", type_of(&call->inputs[0]), type_of(&call->outputs[0]));
    ByPosition task = {
        "one_hot", types.text, .input = call->inputs[0],
        .scalar = binder_arrange(call->binder, &call->inputs[2], NULL),
        .axis = axis_wrap(((const OneHot *)call->attributes)->axis, call->outputs[0].tensor.rank)};
    operand_insert_axis(&task.input, task.axis, 1, 0);
    return bind_by_position(call, &task);
}

static Status bind_tensor_scatter(const BindCall *call, Error *error) {
    (void)error;
    const TensorScatter *scatter = call->attributes;
    const Tensor *cache = &call->inputs[0].tensor;
    int axis = axis_wrap(scatter->axis, cache->rank);
    ByPosition task = {"update_cache",
                       .input = call->inputs[0],
                       .other = call->inputs[1],
                       .scalar = binder_arrange(call->binder, &call->inputs[2], NULL),
                       .axis = axis,
                       .number = call->inputs[1].tensor.dims[axis],
                       .flag = scatter->mode == CACHE_CIRCULAR};
    task.other.tensor.dims[axis] = cache->dims[axis]; // Keeps its stride through the broadcast.
    return bind_by_position(call, &task);
}

static Status bind_cache_append(const BindCall *call, Error *error) {
    (void)error;
    enum { AXIS = 2 };
    const Operand *rows = &call->inputs[CACHE_ROWS], *past = &call->inputs[CACHE_PAST];
    int64_t length = call->outputs[0].tensor.dims[AXIS], added = rows->tensor.dims[AXIS];
    Label types = {""};
    ByPosition task = {"append_to_cache",
                       types.text,
                       .input = is_present(past) ? *past : *rows,
                       .other = *rows,
                       .scalar = binder_arrange(call->binder, &call->inputs[CACHE_STARTS], NULL),
                       .axis = AXIS,
                       .number = added,
                       .limit =
                           minimum(is_present(past) ? past->tensor.dims[AXIS] : 0, length - added)};
    task.in_lanes = rows->tensor.dims[AXIS + 1] % LANES == 0 &&
                    cuda_has_aligned_rows(&task.input) && cuda_has_aligned_rows(rows);
    cuda_spell(&types, "%s, %s, %s, %s", type_of(&task.input), type_of(rows),
               type_of(call->outputs), truth(task.in_lanes));
    task.input.tensor.dims[AXIS] = task.other.tensor.dims[AXIS] = length;
    return bind_by_position(call, &task);
}

const GpuOperator gpu_movement_operators[] = {
    {BINDS(bind_concat), .name = "Concat", .types = TYPES_MIXED},
    {BINDS(bind_pad), .name = "Pad", .types = TYPES_MIXED},
    {BINDS(bind_tile), .name = "Tile", .types = TYPES_KEEP_RANGE},
    {BINDS(bind_fill), .name = "ConstantOfShape"},
    {BINDS(bind_trilu), .name = "Trilu"},
    {BINDS(bind_range), .name = "Range"},
    {BINDS(bind_one_hot), .name = "OneHot"},
    {BINDS(bind_tensor_scatter), .name = "TensorScatter"},
    {BINDS(bind_cache_append), .name = "CacheAppend", .types = TYPES_MIXED},
    {.name = NULL},
};
