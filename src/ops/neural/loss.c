// NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss, lowered to gathering and summing.
#include "ops/compose.h"

typedef enum { LOSS_MEAN, LOSS_SUM, LOSS_EACH } LossReduction;

typedef struct {
    LossReduction reduction;
    int64_t ignore_index;
} Loss;

static Status loss_check(const LowerCall *call, Error *error) {
    const Shape *input = &call->inputs[0]->shape;
    TRY(expect_rank(input, "the input", 2, MAX_RANK, error));
    TRY(EXPECT_DIMS(shape_of(call->inputs[2]), "the weight", error, shape_dim(input, 1)));
    if (input->rank == RANK_UNKNOWN) return SARD_OK;
    Dim dims[MAX_RANK];
    for (int i = 0; i < input->rank - 1; i++) dims[i] = input->dims[i ? i + 1 : 0];
    return expect_dims(&call->inputs[1]->shape, "the target", input->rank - 1, dims, error);
}

static Value *zero_where(Builder *builder, Value *condition, Value *value) {
    if (!condition) return value;
    return emit(builder, VALUES(condition, emit_scalar(builder, value->shape.type, 0), value),
                "Where");
}

static Value *sum_all(Builder *builder, Value *value) {
    return emit(builder, VALUES(value), "ReduceSum keepdims=0");
}

static Value *emit_loss(const LowerCall *call, Value *log_probabilities) {
    const Loss *loss = call->attributes;
    Builder *builder = call->builder;
    ElementType type = working_type(log_probabilities->shape.type);
    Value *target = compose_cast(builder, call->inputs[1], SARD_INT64), *ignored = NULL;
    if (loss->ignore_index != INTEGER_ABSENT)
        ignored =
            emit(builder, VALUES(target, emit_integers(builder, &loss->ignore_index, 1)), "Equal");
    target = zero_where(builder, ignored, target);

    Value *picked = emit(builder, VALUES(log_probabilities, compose_unsqueeze(builder, target, 1)),
                         "GatherElements axis=1");
    picked = compose_cast(builder, compose_squeeze(builder, picked, 1), type);
    Value *weights =
        call->inputs[2]
            ? emit(builder, VALUES(compose_cast(builder, call->inputs[2], type), target), "Gather")
            : emit(builder,
                   VALUES(emit_scalar(builder, type, 1), emit(builder, VALUES(target), "Shape")),
                   "Expand");
    Value *weighted = emit(builder, VALUES(emit(builder, VALUES(picked), "Neg"), weights), "Mul");
    Value *result = zero_where(builder, ignored, weighted);
    if (loss->reduction != LOSS_EACH) result = sum_all(builder, result);
    if (loss->reduction == LOSS_MEAN)
        result =
            emit(builder, VALUES(result, sum_all(builder, zero_where(builder, ignored, weights))),
                 "Div");
    return compose_cast(builder, result, call->inputs[0]->shape.type);
}

static Status likelihood_lower(const LowerCall *call, Error *error) {
    TRY(loss_check(call, error));
    call->outputs[0] = emit_loss(call, call->inputs[0]);
    return call->builder->status;
}

static Status cross_entropy_lower(const LowerCall *call, Error *error) {
    TRY(loss_check(call, error));
    call->outputs[1] = emit(call->builder, VALUES(call->inputs[0]), "LogSoftmax axis=1");
    call->outputs[0] = emit_loss(call, call->outputs[1]);
    return call->builder->status;
}

static const char *const reduction_names[] = {"mean", "sum", "none", NULL};
static const Field loss_fields[] = {
    {CHOICE("reduction", Loss, reduction, reduction_names)}, {FIELD(Loss, ignore_index)}, {0}};

const Operator loss_operators[] = {
    {.name = "NegativeLogLikelihoodLoss",
     .opsets = {12, OPSET_LATEST},
     .signature = "input:T target:index weight:T? -> T",
     .types = TYPES_FLOAT,
     ATTRIBUTES(Loss, loss_fields, .ignore_index = INTEGER_ABSENT),
     .lower = likelihood_lower},
    {.name = "SoftmaxCrossEntropyLoss",
     .opsets = {12, OPSET_LATEST},
     .signature = "scores:T labels:index weights:T? -> T T?",
     .types = TYPES_FLOAT,
     ATTRIBUTES(Loss, loss_fields, .ignore_index = INTEGER_ABSENT),
     .lower = cross_entropy_lower},
    {0},
};
