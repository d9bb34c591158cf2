// Rules that compute once, or not at all, what is known to be the same.
#include "opt/rule.h"

enum {
    MAX_SHARED_BYTES = 128, // Constants up to this size are compared.
    MAX_HOPS = 4,
    MAX_CANDIDATES = 16, // Of the nodes that differ in their attributes alone.
};

// The count of a value whose elements are all known as dimensions, or else -1.
static int64_t known_element_count(const Value *value) {
    Tensor tensor;
    if (!value || !value->use_count || !value->shape.elements) return -1;
    if (!shape_to_tensor(&value->shape, &tensor)) return -1;
    for (int64_t i = 0; i < tensor.count; i++) {
        Dim element = value->shape.elements[i];
        if (dim_is_unknown(element) || dim_is_invalid(element)) return -1;
    }
    return tensor.count;
}

static Value *as_constant(Rewriter *rewriter, const Value *value) {
    int64_t count = known_element_count(value), integers[MAX_SYMBOLIC_ELEMENTS];
    if (count < 0) return NULL;
    for (int64_t i = 0; i < count; i++) {
        if (!dim_is_integer(value->shape.elements[i])) return NULL;
        integers[i] = value->shape.elements[i].number;
    }
    Tensor tensor;
    shape_to_tensor(&value->shape, &tensor);
    Value *constant = emit_blank(rewriter, tensor.type, tensor.rank, tensor.dims);
    elements_convert(SARD_INT64, integers, tensor.type, constant->constant->tensor.data,
                     (size_t)count);
    return constant;
}

static bool fold_shape_arithmetic(Rewriter *rewriter, Node *node) {
    bool folded = false;
    for (int i = 0; i < node->output_count; i++) {
        Value *constant = as_constant(rewriter, node->outputs[i]);
        if (constant) folded = rewrite_replace(rewriter, node->outputs[i], constant);
    }
    return folded;
}

// The first value of the sweep that has this one's type, dimensions and contents, and still a use.
static Value *first_alike(Rewriter *rewriter, Map *table, Value *value, const void *contents,
                          size_t size) {
    Text key = {.arena = rewriter->scratch};
    text_add(&key, (int[]){(int)value->shape.type, value->shape.rank}, 2 * sizeof(int));
    text_add(&key, value->shape.dims, (size_t)value->shape.rank * sizeof(Dim));
    if (size) text_add(&key, contents, size);
    Value **first = (Value **)map_insert(rewriter->lasting, table, key.bytes, key.length);
    if (!*first || (*first)->use_count == 0) *first = value;
    return *first;
}

static bool share_shape_arithmetic(Rewriter *rewriter, Node *node) {
    bool shared = false;
    for (int i = 0; i < node->output_count; i++) {
        Value *value = node->outputs[i];
        int64_t count = known_element_count(value);
        if (count < 0) continue;
        Value *first = first_alike(rewriter, &rewriter->elements, value, value->shape.elements,
                                   (size_t)count * sizeof(Dim));
        if (first != value) shared = rewrite_replace(rewriter, value, first);
    }
    return shared;
}

// The Shape node from which a few nodes, each reading its first input, lead to this one.
static const Node *shape_behind(const Node *node) {
    for (int hops = 0; hops < MAX_HOPS && node && node->input_count && node->inputs[0]; hops++) {
        node = node->inputs[0]->producer;
        if (node_is(node, "Shape")) return node;
    }
    return NULL;
}

// A run of sizes that is picked out of a shape is asked for directly.
static bool shorten_shape_arithmetic(Rewriter *rewriter, Node *node) {
    Value *value = node->output_count == 1 ? node->outputs[0] : NULL;
    int count = (int)known_element_count(value);
    if (count < 1 || value->shape.rank != 1 || value->shape.type != SARD_INT64 ||
        node_is(node, "Shape"))
        return false;
    const Node *shape = shape_behind(node);
    Value *source = shape ? shape->inputs[0] : NULL;
    for (int start = 0; source && start + count <= source->shape.rank; start++) {
        int same = 0;
        while (same < count &&
               dim_equal(value->shape.elements[same], source->shape.dims[start + same]))
            same++;
        if (same == count)
            return rewrite_replace(rewriter, value,
                                   emit(&rewriter->builder, VALUES(source), "Shape start=%d end=%d",
                                        start, start + count));
    }
    return false;
}

static void share_small_constants(Rewriter *rewriter, Node *node) {
    for (int i = 0; i < node->input_count; i++) {
        Value *value = node->inputs[i];
        if (!value || !value->constant || value->shape.type == SARD_STRING) continue;
        const Tensor *tensor = &value->constant->tensor;
        if (tensor_bytes(tensor) > MAX_SHARED_BYTES) continue;
        Value *first =
            first_alike(rewriter, &rewriter->constants, value, tensor->data, tensor_bytes(tensor));
        if (first != value) rewrite_input(rewriter, node, i, first);
    }
}

// Whether `earlier` is still in the graph, and gives all that is used of `node`.
static bool can_stand_in(const Node *earlier, const Node *node) {
    if (earlier->entry != node->entry || earlier->input_count != node->input_count ||
        earlier->output_count != node->output_count)
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (earlier->inputs[i] != node->inputs[i]) return false;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i] && !earlier->outputs[i]) return false;
    return attributes_equal(node->entry, earlier->attributes, node->attributes);
}

typedef struct Candidate {
    Node *node;
    struct Candidate *next;
} Candidate;

static bool share_subexpressions(Rewriter *rewriter, Node *node) {
    if (node->subgraph_count || node->entry->flags & OPERATOR_RANDOM) return false;
    share_small_constants(rewriter, node);
    uint64_t key = hash_bytes((uintptr_t)node->entry, (const void *)node->inputs,
                              (size_t)node->input_count * sizeof(Value *));
    Candidate **list =
        (Candidate **)map_insert(rewriter->lasting, &rewriter->expressions, &key, sizeof key);

    int tried = 0;
    for (Candidate *other = *list; other && tried++ < MAX_CANDIDATES; other = other->next) {
        if (other->node == node) return false;
        if (!can_stand_in(other->node, node)) continue;
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i])
                rewrite_replace(rewriter, node->outputs[i], other->node->outputs[i]);
        return true;
    }
    *list = arena_copy(rewriter->lasting, &(Candidate){node, *list}, 1, sizeof(Candidate));
    return false;
}

const Rule sharing_rules[] = {
    {"fold_shape_arithmetic", STAGE_CLEAN, NULL, fold_shape_arithmetic},
    {"share_shape_arithmetic", STAGE_CLEAN, NULL, share_shape_arithmetic},
    {"shorten_shape_arithmetic", STAGE_MERGE, NULL, shorten_shape_arithmetic},
    {"share_subexpressions", STAGE_CLEAN | STAGE_SPELLING, NULL, share_subexpressions},
    {0},
};
