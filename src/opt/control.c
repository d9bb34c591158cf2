// Rules that remove branches and sequences whose outcome is known.
#include "opt/rule.h"

#include "ops/control.h"

// Names are unique only within one scope, so those of the branch are dropped.
static void adopt(Graph *graph, Value *value) {
    value->number = graph->value_count++;
    value->name = "";
}

static void adopt_constant_inputs(Graph *graph, const Node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->constant) adopt(graph, node->inputs[i]);
}

static void move_nodes(Graph *branch, Graph *graph, Node *before) {
    adopt_constant_inputs(graph, &branch->sink);
    for (Node *node = branch->first; node; node = node->next) {
        adopt_constant_inputs(graph, node);
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i]) adopt(graph, node->outputs[i]);
    }
    if (!branch->first) return;
    branch->first->previous = before->previous;
    branch->last->next = before;
    *(before->previous ? &before->previous->next : &graph->first) = branch->first;
    before->previous = branch->last;
    branch->first = branch->last = NULL;
}

static bool inline_decided_branch(Rewriter *rewriter, Node *node) {
    double condition;
    if (!constant_scalar(node->inputs[0], &condition)) return false;
    Graph *branch = node->subgraphs[condition != 0 ? IF_THEN : IF_ELSE];
    move_nodes(branch, rewriter->graph, node);
    Value **captures = node->inputs + node->input_count - node->capture_count;
    for (int i = 0; i < node->capture_count; i++)
        value_replace(branch->inputs.items[i], captures[i]);
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]) rewrite_replace(rewriter, node->outputs[i], branch->sink.inputs[i]);
    return true;
}

static bool wrap_position(int64_t *position, int64_t count) {
    if (*position < -count || *position >= count) return false;
    if (*position < 0) *position += count;
    return true;
}

enum { MAX_PARTS = 256 };

// Where a part of a SplitToSequence lies along an axis of that size. False if the split is faulty.
static bool locate_part(const Value *split, int64_t size, int64_t position, int64_t *start,
                        int64_t *end) {
    if (!split || split->shape.rank == 0) {
        int64_t step = 1;
        if (split && (!constant_integer(split, &step) || step <= 0)) return false;
        if (!wrap_position(&position, divide_up(size, step))) return false;
        *start = position * step;
        *end = *start + minimum(step, size - *start);
        return true;
    }
    int64_t count = split->constant ? split->constant->tensor.count : 0, total = 0;
    if (count > MAX_PARTS || !wrap_position(&position, count)) return false;
    for (int64_t i = 0; i < count; i++) {
        int64_t length = element_integer(split->shape.type, datum_data(split->constant), (size_t)i);
        if (length < 0 || length > size - total) return false;
        if (i == position) *start = total, *end = total + length;
        total += length;
    }
    return total == size;
}

static Value *slice_part(Builder *builder, const Node *splitter, int64_t position) {
    Value *data = splitter->inputs[0], *split = splitter->inputs[1];
    int64_t axis = node_integer(splitter, "axis"), start = 0, end = 0;
    if (data->shape.rank < 1 || axis < -data->shape.rank || axis >= data->shape.rank) return NULL;
    Dim size = data->shape.dims[axis_wrap(axis, data->shape.rank)];
    if (!dim_is_integer(size) || !locate_part(split, size.number, position, &start, &end))
        return NULL;
    Value *axes = EMIT_INTEGERS(builder, axis);
    Value *part = emit(
        builder, VALUES(data, EMIT_INTEGERS(builder, start), EMIT_INTEGERS(builder, end), axes),
        "Slice");
    if (split || node_integer(splitter, "keepdims")) return part;
    return emit(builder, VALUES(part, axes), "Squeeze");
}

static bool bypass_sequence(Rewriter *rewriter, Node *node) {
    const Node *source = node->inputs[0]->producer;
    int64_t position;
    if (!constant_integer(node->inputs[1], &position)) return false;
    Value *item = NULL;
    if (node_is(source, "SplitToSequence")) item = slice_part(&rewriter->builder, source, position);
    else if (node_is(source, "SequenceConstruct") && wrap_position(&position, source->input_count))
        item = source->inputs[position];
    return item && rewrite_replace(rewriter, node->outputs[0], item);
}

const Rule control_rules[] = {
    {"inline_decided_branch", STAGE_CLEAN, "If", inline_decided_branch},
    {"bypass_sequence", STAGE_CLEAN, "SequenceAt", bypass_sequence},
    {0},
};
