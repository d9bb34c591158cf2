// If, and the operators on optionals.
#include "ops/builder.h"
#include "ops/control/container.h"

static const Field if_fields[] = {
    [IF_THEN] = {FIELD(If, then_branch), .required = true},
    [IF_ELSE] = {FIELD(If, else_branch), .required = true},
    {0},
};

static Status if_type(const ShapeCall *call, Error *error) {
    const If *branches = call->attributes;
    TRY(subgraph_check(call, "then_branch", branches->then_branch, 0, call->output_count, error));
    TRY(subgraph_check(call, "else_branch", branches->else_branch, 0, call->output_count, error));
    const Shape *condition = &call->inputs[0];
    Dim known = dim_is(shape_count(condition), 1) ? shape_element(condition, 0) : dim_unknown();
    for (int i = 0; i < call->output_count; i++) {
        const Shape *then = subgraph_output(branches->then_branch, i);
        const Shape *otherwise = subgraph_output(branches->else_branch, i);
        REQUIRE(shape_same_type(then, otherwise), error,
                "output %d is %s in then_branch and %s in else_branch, expected one type", i,
                shape_type_text(then).text, shape_type_text(otherwise).text);
        call->outputs[i] = shape_plain(dim_is(known, 0) ? otherwise : then);
        if (!dim_is_integer(known)) shape_join(call->arena, &call->outputs[i], otherwise);
    }
    return SARD_OK;
}

static Status if_evaluate(const DynamicCall *call, Error *error) {
    int64_t condition;
    TRY(datum_scalar(call->scratch, call->inputs[0], "the condition", &condition, error));
    int branch = condition ? IF_THEN : IF_ELSE;
    size_t count = (size_t)call->node->subgraphs[branch]->sink.input_count;
    Datum **results = ARENA_ARRAY(call->scratch, Datum *, count);
    TRY(call->run_subgraph(call, branch, call->inputs + 1, results, call->scratch, error));
    for (int i = 0; i < call->output_count; i++) call->outputs[i] = results[i];
    return SARD_OK;
}

typedef struct {
    const Shape *type;
} Optional;

static const Field optional_fields[] = {{FIELD(Optional, type)}, {0}};

static Status optional_type(const ShapeCall *call, Error *error) {
    const Optional *optional = call->attributes;
    const Shape *item = shape_is_present(&call->inputs[0]) ? &call->inputs[0] : optional->type;
    REQUIRE(item, error, "it needs an input or the attribute 'type'");
    REQUIRE(item->kind != SARD_OPTIONAL, error, "its element is %s, expected a tensor or sequence",
            shape_type_text(item).text);
    call->outputs[0] = shape_container(call->arena, SARD_OPTIONAL, item);
    return SARD_OK;
}

static Status optional_evaluate(const DynamicCall *call, Error *error) {
    (void)error;
    call->outputs[0] =
        datum_container(call->scratch, SARD_OPTIONAL, call->inputs, call->inputs[0] != NULL);
    return SARD_OK;
}

// Of anything but an optional, the answer is known beforehand.
static Status has_element_lower(const LowerCall *call, Error *error) {
    (void)error;
    const Value *input = call->inputs[0];
    if (input && input->shape.kind == SARD_OPTIONAL) return lower_keep(call);
    call->outputs[0] = emit_scalar(call->builder, SARD_BOOL, input != NULL);
    return call->builder->status;
}

static Status has_element_shape(const ShapeCall *call, Error *error) {
    (void)error;
    call->outputs[0].rank = 0;
    return SARD_OK;
}

static Status has_element_evaluate(const DynamicCall *call, Error *error) {
    (void)error;
    call->outputs[0] = datum_tensor(call->scratch, SARD_BOOL, 0, NULL);
    *(bool *)call->outputs[0]->tensor.data = call->inputs[0] && call->inputs[0]->item_count;
    return SARD_OK;
}

static Status get_element_lower(const LowerCall *call, Error *error) {
    (void)error;
    if (call->inputs[0]->shape.kind == SARD_OPTIONAL) return lower_keep(call);
    call->outputs[0] = call->inputs[0];
    return SARD_OK;
}

static Status get_element_type(const ShapeCall *call, Error *error) {
    (void)error;
    call->outputs[0] = *call->inputs[0].item;
    return SARD_OK;
}

static Status get_element_evaluate(const DynamicCall *call, Error *error) {
    REQUIRE(call->inputs[0] && call->inputs[0]->item_count, error,
            "the optional is empty, so it has no element to get");
    call->outputs[0] = call->inputs[0]->items[0];
    return SARD_OK;
}

const Operator branch_operators[] = {
    {.name = "If",
     .signature = "cond:bool -> own*",
     .flags = OPERATOR_ANY_RANK | OPERATOR_PASSES_VALUES,
     ATTRIBUTES(If, if_fields, 0),
     .type = if_type,
     .shape = shape_as_typed,
     .evaluate = if_evaluate},
    {.name = "Optional",
     .signature = "input:any? -> own",
     .flags = OPERATOR_ANY_RANK,
     ATTRIBUTES(Optional, optional_fields, 0),
     .type = optional_type,
     .evaluate = optional_evaluate},
    {.name = "OptionalHasElement",
     .signature = "input:any? -> bool",
     .lower = has_element_lower,
     .shape = has_element_shape,
     .evaluate = has_element_evaluate},
    {.name = "OptionalGetElement",
     .signature = "input:any -> own",
     .lower = get_element_lower,
     .type = get_element_type,
     .shape = shape_as_typed,
     .evaluate = get_element_evaluate},
    {0},
};
