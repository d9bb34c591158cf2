// Operators that sum up, search, accumulate or sort along axes.
#include "ops/reduce.h"

#include "cuda/ops/matrices.h"

#include <inttypes.h>
#include <stdlib.h>

enum { EACH_THREAD = 8, EACH_PART = 16384, ENOUGH_BLOCKS = 256 };

static int64_t power_of_two_from(int64_t count) {
    int64_t power = 1;
    while (power < count) power *= 2;
    return power;
}

// Only the axes in the mask, or only the others.
static Operand select_axes(const Operand *operand, uint32_t axes, bool within) {
    Operand selected = *operand;
    for (int i = operand->tensor.rank - 1; i >= 0; i--)
        if ((axes >> i & 1) != within) operand_remove_axis(&selected, i);
    return selected;
}

// Neighbouring threads read neighbouring elements, of one output or of several.
static void share_out(ReduceArguments *plan, int64_t kept_stride) {
    int64_t outputs = plan->kept.count, each = plan->reduced.count;
    plan->interleaved =
        outputs > 1 && llabs(kept_stride) < llabs(plan->reduced_strides[plan->reduced.rank - 1]);
    int64_t most = plan->interleaved ? BLOCK_THREADS / minimum(power_of_two_from(outputs), WARP)
                                     : BLOCK_THREADS;
    if (plan->interleaved)
        most = minimum(most, power_of_two_from((int64_t)ENOUGH_BLOCKS * BLOCK_THREADS / outputs));
    plan->group = (int)minimum(power_of_two_from(each / EACH_THREAD), most);
    int64_t blocks = divide_up(outputs, BLOCK_THREADS / plan->group);
    plan->parts = (int)clamp(each * (BLOCK_THREADS / plan->group) / EACH_PART, 1,
                             maximum(ENOUGH_BLOCKS / blocks, 1));
}

void cuda_bind_reduction(Binder *binder, const char *reducer, const Operand *input, uint32_t axes,
                         const Operand *output) {
    static const DeviceCode code = {"reduce.cuh", "reduce", .checks = false};
    Operand kept[] = {select_axes(input, axes, false), select_axes(output, axes, false)};
    Operand reduced = select_axes(input, axes, true), states = {0};
    ReduceArguments plan = {.kept = operands_coalesce(kept, 2, 0),
                            .reduced = operands_coalesce(&reduced, 1, 0)};
    for (int i = 0; i < plan.reduced.rank; i++) plan.reduced_strides[i] = reduced.tensor.strides[i];
    share_out(&plan, kept[0].tensor.strides[plan.kept.rank - 1]);
    if (plan.parts > 1)
        states = binder_temporary(binder, SARD_UINT8, 3,
                                  (int64_t[]){plan.kept.count, plan.parts, STATE_BYTES});

    for (int combines = 0; combines <= (plan.parts > 1); combines++) {
        int64_t tasks =
            divide_up(plan.kept.count, BLOCK_THREADS / plan.group) * (combines ? 1 : plan.parts);
        ReduceArguments *arguments = CUDA_LAUNCH(
            binder, &code, cuda_spread(binder, tasks, 1, BLOCK_THREADS), ReduceArguments,
            "reducer::%s, %s, %s, %s", reducer, type_of(input), type_of(output), truth(combines));
        *arguments = plan;
        cuda_link_strided(binder, &arguments->input, &kept[0]);
        cuda_link_strided(binder, &arguments->output, &kept[1]);
        cuda_link(binder, &arguments->states, &states);
    }
}

// Allocates the output, and returns it with the reduced axes put back.
static Operand allocate_reduced(const BindCall *call, uint32_t axes) {
    const Operand *input = &call->inputs[0];
    bool keeps = call->outputs[0].tensor.rank == input->tensor.rank;
    Operand model = keeps ? *input : select_axes(input, axes, false);
    Operand output = *cuda_allocate_like(call, 0, &model.tensor);
    for (int i = 0; i < input->tensor.rank && !keeps; i++)
        if (axes >> i & 1) operand_insert_axis(&output, i, 1, 0);
    return output;
}

static bool is_reduction(const Node *node) { return node_reduce(node) != NULL; }

// The host's mean of integers is exact even where their sum overflows.
static bool accepts_reduction(const Node *node) {
    ElementType type = node->inputs[0]->shape.type;
    return node_reduce(node)->reduction != REDUCE_MEAN ||
           (type != SARD_INT64 && type != SARD_UINT64);
}

// The gradient of a bias is a sum over the leading axes of a large tensor.
static bool bind_as_column_sums(Binder *binder, Operand matrix, uint32_t axes,
                                const Operand *sums) {
    enum { MANY_ROWS = 64 };
    Tensor *tensor = &matrix.tensor;
    int64_t width = sums->tensor.count, rows = tensor->count / width;
    bool fits = (axes & (axes + 1)) == 0 && rows >= MANY_ROWS && width >= SUMMED_COLUMNS &&
                (tensor->type == SARD_FLOAT32 || type_is_16_bit(tensor->type)) &&
                tensor_is_dense(&sums->tensor) &&
                tensor_reshape(tensor, 2, (int64_t[]){rows, width}) && tensor->strides[1] == 1;
    if (fits) cuda_bind_column_sums(binder, &matrix, sums);
    return fits;
}

static Status bind_reduce(const BindCall *call, Error *error) {
    (void)error;
    static const char *const reducers[] = {
        [REDUCE_SUM] = "Sum",        [REDUCE_MEAN] = "Mean",
        [REDUCE_PROD] = "Prod",      [REDUCE_MAX] = "Max",
        [REDUCE_MIN] = "Min",        [REDUCE_L1] = "L1",
        [REDUCE_L2] = "L2",          [REDUCE_SUM_SQUARE] = "SumSquare",
        [REDUCE_LOG_SUM] = "LogSum", [REDUCE_LOG_SUM_EXP] = "LogSumExp"};
    const Reduce *reduce = call->attributes;
    const Operand *input = &call->inputs[0];
    uint32_t axes = reduce_axes(reduce, (Tensor[]){input->tensor, call->inputs[1].tensor});
    Operand output = allocate_reduced(call, axes);
    if (reduce->reduction == REDUCE_SUM && bind_as_column_sums(call->binder, *input, axes, &output))
        return SARD_OK;
    Label reducer = {""};
    cuda_spell(&reducer, "%s<%s>", reducers[reduce->reduction], type_of(input));
    cuda_bind_reduction(call->binder, reducer.text, input, axes, &output);
    return SARD_OK;
}

static Status bind_position(const BindCall *call, Error *error) {
    (void)error;
    const ArgExtreme *extreme = call->attributes;
    const Operand *input = &call->inputs[0];
    uint32_t axes = 1u << axis_wrap(extreme->axis, input->tensor.rank);
    Operand output = allocate_reduced(call, axes);
    Label reducer = {""};
    cuda_spell(&reducer, "Position<%s, %s, %s>", type_of(input), truth(extreme->largest),
               truth(extreme->select_last_index));
    cuda_bind_reduction(call->binder, reducer.text, input, axes, &output);
    return SARD_OK;
}

// The operands are the input, the output and the indices.
static LineArguments along_axis(Operand *operands, int axis) {
    LineArguments plan = {.length = operands[0].tensor.dims[axis]};
    for (int i = 0; i < 3; i++) operand_move_axis_last(&operands[i], axis);
    plan.lines = operands_coalesce(operands, 3, 1);
    return plan;
}

static void link_lines(Binder *binder, LineArguments *arguments, const Operand *operands) {
    cuda_link_strided(binder, &arguments->input, &operands[0]);
    cuda_link_strided(binder, &arguments->output, &operands[1]);
    cuda_link_strided(binder, &arguments->indices, &operands[2]);
}

static Status bind_cumulative(const BindCall *call, Error *error) {
    (void)error;
    static const DeviceCode code = {"reduce.cuh", "accumulate", .checks = false};
    const Cumulative *cumulative = call->attributes;
    const Tensor *given = &call->inputs[1].tensor;
    Operand operands[3] = {call->inputs[0], *cuda_allocate(call, 0, NULL)};
    int axis = axis_wrap(element_integer(given->type, given->data, 0), operands[0].tensor.rank);
    for (int i = 0; i < 2 && cumulative->reverse; i++) operand_reverse(&operands[i], axis);
    LineArguments plan = along_axis(operands, axis);
    plan.exclusive = cumulative->exclusive;
    const char *type = type_of(operands);
    LineArguments *arguments = CUDA_LAUNCH(
        call->binder, &code, cuda_each(call->binder, WARP * plan.lines.count), LineArguments,
        "reducer::%s<%s>, %s", node_is(call->node, "CumSum") ? "Sum" : "Prod", type, type);
    *arguments = plan;
    link_lines(call->binder, arguments, operands);
    return SARD_OK;
}

static Status bind_top(const BindCall *call, Error *error) {
    static const DeviceCode code = {"reduce.cuh", "top_elements", .checks = false};
    const TopK *top = call->attributes;
    Binder *binder = call->binder;
    Operand operands[3] = {call->inputs[0], *cuda_allocate(call, 0, NULL),
                           *cuda_allocate(call, 1, NULL)};
    int axis = axis_wrap(top->axis, operands[0].tensor.rank);
    int64_t wanted = operands[is_present(&operands[1]) ? 1 : 2].tensor.dims[axis];
    LineArguments plan = along_axis(operands, axis);
    if (plan.length > 1 << 30)
        return error_set(error, SARD_UNSUPPORTED,
                         "the axis has %" PRId64 " elements, and the GPU sorts 2^30 at most",
                         plan.length);
    plan.wanted = wanted;
    plan.padded = power_of_two_from(plan.length);
    plan.descending = top->largest;
    Operand ranking =
        binder_temporary(binder, SARD_UINT32, 2, (int64_t[]){plan.lines.count, plan.padded});
    enum { FIRST_SPAN = 2048, GROWTH = 16 };
    plan.span = minimum(maximum(FIRST_SPAN, power_of_two_from(wanted)), plan.padded);
    for (; plan.merged < plan.padded;
         plan.merged = plan.span, plan.span = minimum(GROWTH * plan.span, plan.padded)) {
        Geometry geometry = cuda_spread(binder, plan.lines.count * (plan.padded / plan.span), 1,
                                        plan.padded > 1024 ? 1024 : 128);
        LineArguments *arguments =
            CUDA_LAUNCH(binder, &code, geometry, LineArguments, "%s", type_of(operands));
        *arguments = plan;
        link_lines(binder, arguments, operands);
        cuda_link(binder, &arguments->ranking, &ranking);
    }
    return SARD_OK;
}

const GpuOperator gpu_reducing_operators[] = {
    {BINDS(bind_reduce), .matches = is_reduction, .accepts = accepts_reduction,
     .types = TYPES_MIXED},
    {BINDS(bind_position), .name = "ArgMax", .types = TYPES_MIXED},
    {BINDS(bind_position), .name = "ArgMin", .types = TYPES_MIXED},
    {BINDS(bind_cumulative), .name = "CumSum"},
    {BINDS(bind_cumulative), .name = "CumProd"},
    {BINDS(bind_top), .name = "TopK"},
    {.name = NULL},
};
