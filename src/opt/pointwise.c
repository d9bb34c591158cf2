// The rule that makes one node, and so one pass over memory, of a chain of element-wise nodes.
#include "opt/rule.h"

enum { MAX_OPERANDS = 3 };

typedef struct {
    Node *nodes[MAX_POINTWISE_INSTRUCTIONS]; // Each before those that it reads.
    int node_count;
    Value *inputs[MAX_POINTWISE_INPUTS + MAX_OPERANDS];
    int input_count;
} Chain;

// Shape arithmetic is left alone, since binding does it.
static bool can_be_chained(const Node *node) {
    if (!node || !node_formula(node) || node->outputs[0]->shape.elements) return false;
    for (int i = 0; i < node->input_count; i++)
        if (!node->inputs[i] || !element_infos[node->inputs[i]->shape.type].wide) return false;
    return element_infos[node->outputs[0]->shape.type].wide;
}

static int input_index(const Chain *chain, const Value *value) {
    for (int i = 0; i < chain->input_count; i++)
        if (chain->inputs[i] == value) return i;
    return -1;
}

static void add_node(Chain *chain, Node *node) {
    int replaced = input_index(chain, node->outputs[0]);
    if (replaced >= 0) chain->inputs[replaced] = chain->inputs[--chain->input_count];
    chain->nodes[chain->node_count++] = node;
    for (int i = 0; i < node->input_count; i++)
        if (input_index(chain, node->inputs[i]) < 0)
            chain->inputs[chain->input_count++] = node->inputs[i];
}

static bool is_used_only_within(const Chain *chain, const Value *value) {
    size_t uses = 0;
    for (int i = 0; i < chain->node_count; i++)
        for (int j = 0; j < chain->nodes[i]->input_count; j++)
            uses += chain->nodes[i]->inputs[j] == value;
    return uses == value->use_count;
}

// Adds the producer of one of the chain's inputs, unless the chain would compute it repeatedly.
static bool extend(Chain *chain) {
    const Shape *result = &chain->nodes[0]->outputs[0]->shape;
    for (int i = 0; i < chain->input_count && chain->node_count < MAX_POINTWISE_INSTRUCTIONS; i++) {
        const Value *input = chain->inputs[i];
        if (!can_be_chained(input->producer) || shape_is_repeated_in(&input->shape, result) ||
            !is_used_only_within(chain, input))
            continue;
        Chain longer = *chain;
        add_node(&longer, input->producer);
        if (longer.input_count > MAX_POINTWISE_INPUTS) continue;
        *chain = longer;
        return true;
    }
    return false;
}

static int operand_number(const Chain *chain, const Value *value) {
    for (int i = 0; i < chain->node_count; i++)
        if (chain->nodes[i]->outputs[0] == value)
            return chain->input_count + chain->node_count - 1 - i;
    return input_index(chain, value);
}

static bool fuse_pointwise(Rewriter *rewriter, Node *last) {
    if (!can_be_chained(last)) return false;
    Chain chain = {0};
    add_node(&chain, last);
    while (extend(&chain)) continue;
    if (chain.node_count < 2) return false;

    Instruction *instructions =
        ARENA_ARRAY(rewriter->graph->arena, Instruction, (size_t)chain.node_count);
    for (int i = 0; i < chain.node_count; i++) {
        const Node *node = chain.nodes[chain.node_count - 1 - i];
        instructions[i].formula = *node_formula(node);
        instructions[i].type = node->outputs[0]->shape.type;
        for (int j = 0; j < node->input_count; j++)
            instructions[i].operands[j] = operand_number(&chain, node->inputs[j]);
    }
    return rewrite_fuse(rewriter, last->outputs[0],
                        emit_pointwise(&rewriter->builder,
                                       (Values){chain.inputs, chain.input_count}, instructions,
                                       chain.node_count));
}

const Rule pointwise_rules[] = {
    {"fuse_pointwise", STAGE_POINTWISE, NULL, fuse_pointwise},
    {0},
};
