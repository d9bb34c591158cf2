// Chooses which float32 values to store in 16 bits. No Cast is added: kernels convert as they load
// and store, and compute in float32.
//
// The values that products read and write are narrowed, and so is what stays within their range.
// Everything else stays wide, such as sums, exponentials and the model's own inputs and outputs. So
// does all that is added to attention scores, where masks hold numbers far beyond 16 bits.
#include "cuda/ops/operands.h"
#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"

typedef struct {
    const Value *root; // Views share their memory, and so their type, with this value.
    bool may_be_known; // While binding, when a reference kernel would read or write it.
    bool is_scores;
    bool stays, narrows; // Of a root.
} Note;

static Note *root_of(Note *notes, const Value *value) {
    const Value *root = notes[value->number].root;
    return &notes[(root ? root : value)->number];
}

static bool reads_only_dims(const Node *node) { return node->entry->flags & OPERATOR_READS_DIMS; }

static bool may_be_known(const Note *notes, const Value *value) {
    if (value->constant || notes[value->number].may_be_known) return true;
    for (const Use *use = value->uses; use; use = use->next)
        if (node_input_decides(use->node, use->index)) return true;
    return false;
}

static void keep_all(Note *notes, Value *const *values, int count) {
    for (int i = 0; i < count; i++)
        if (values[i]) root_of(notes, values[i])->stays = true;
}

static void note_fixed_types(Note *notes, const Node *node) {
    bool known = true;
    for (int i = 0; i < node->input_count && !reads_only_dims(node); i++) {
        const Value *input = node->inputs[i];
        if (!input) continue;
        if (may_be_known(notes, input)) root_of(notes, input)->stays = true;
        else known = false;
    }
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i]) continue;
        Note *note = &notes[node->outputs[i]->number];
        note->may_be_known = known;
        if (!node->entry->view) continue;
        const Value *root = notes[node->inputs[0]->number].root;
        note->root = root ? root : node->inputs[0];
    }
    const GpuOperator *row = gpu_operator(node);
    if (!known && (node->entry->view || (row && row->types != TYPES_FIXED))) return;
    if (!reads_only_dims(node)) keep_all(notes, node->inputs, node->input_count);
    keep_all(notes, node->outputs, node->output_count);
}

// Goes back from a softmax or from attention's bias, as far as the factors of a product.
static void note_scores(Note *notes, const Node *node) {
    const GpuOperator *row = gpu_operator(node);
    bool makes_scores = false;
    for (int i = 0; i < node->output_count; i++)
        makes_scores |= node->outputs[i] && notes[node->outputs[i]->number].is_scores;
    int first = node->input_count;
    if (node_is(node, "Softmax") || node_is(node, "LogSoftmax")) first = 0;
    else if (node_is(node, "ScaledAttention")) first = ATTENTION_BIAS;
    else if (makes_scores && node_is(node, "MatMul")) first = MATMUL_BIAS;
    else if (makes_scores && !reads_only_dims(node) && (!row || row->types != TYPES_PRODUCT))
        first = 0;
    for (int i = first; i < node->input_count; i++)
        if (node->inputs[i])
            notes[node->inputs[i]->number].is_scores = root_of(notes, node->inputs[i])->stays =
                true;
}

static void wish(Note *notes, const Value *value) {
    if (value && value->shape.type == SARD_FLOAT32) root_of(notes, value)->narrows = true;
}

static bool is_narrowed(Note *notes, const Value *value) {
    return value && root_of(notes, value)->narrows && !root_of(notes, value)->stays;
}

static Note *note_graph(const Graph *graph, Arena *scratch) {
    Note *notes = ARENA_ARRAY(scratch, Note, graph->value_count);
    keep_all(notes, graph->inputs.items, (int)graph->inputs.count);
    for (const Node *node = graph->first; node; node = node->next) note_fixed_types(notes, node);
    keep_all(notes, graph->sink.inputs, graph->sink.input_count);
    return notes;
}

void precision_narrow(Graph *graph, ElementType narrow) {
    Arena *scratch = arena_child(graph->arena);
    Note *notes = note_graph(graph, scratch);
    for (const Node *node = graph->last; node; node = node->previous) note_scores(notes, node);

    for (const Node *node = graph->first; node; node = node->next) {
        const GpuOperator *row = gpu_operator(node);
        if (!row || row->types != TYPES_PRODUCT) continue;
        for (int i = 0; i < node->input_count; i++) wish(notes, node->inputs[i]);
        wish(notes, node->outputs[0]);
    }
    for (const Node *node = graph->first; node; node = node->next) {
        const GpuOperator *row = gpu_operator(node);
        if (row && row->types == TYPES_KEEP_RANGE && is_narrowed(notes, node->inputs[0]))
            wish(notes, node->outputs[0]);
        for (int i = 0; i < node->output_count; i++)
            if (is_narrowed(notes, node->outputs[i]) &&
                node->outputs[i]->shape.type == SARD_FLOAT32)
                node->outputs[i]->shape.type = narrow;
    }
    arena_free(scratch);
}

// ---- The model's own Casts ----

static bool is_view(const Node *node) { return node->entry && node->entry->view; }

// Gives the value and all views of it another type.
static void retype(Value *value, ElementType type) {
    value->shape.type = type;
    for (const Use *use = value->uses; use; use = use->next)
        for (int i = 0; is_view(use->node) && i < use->node->output_count; i++)
            if (use->node->outputs[i]) retype(use->node->outputs[i], type);
}

bool reaches_product(const Value *value) {
    for (const Use *use = value ? value->uses : NULL; use; use = use->next) {
        const GpuOperator *row = gpu_operator(use->node);
        for (int i = 0; is_view(use->node) && i < use->node->output_count; i++)
            if (reaches_product(use->node->outputs[i])) return true;
        if (!is_view(use->node) && row && row->types == TYPES_PRODUCT) return true;
    }
    return false;
}

// The readers widen what they load. A product would be done in the narrower type, though.
static bool leave_to_readers(Note *notes, Value *source, Value *result) {
    if (result->shape.type != SARD_FLOAT32 || root_of(notes, result)->stays ||
        reaches_product(result))
        return false;
    retype(result, source->shape.type);
    return true;
}

// The writer converts as it stores, if nothing else reads what it writes.
static bool leave_to_writer(Note *notes, Value *source, Value *result) {
    if (root_of(notes, source)->stays) return false;
    while (source->use_count == 1 && is_view(source->producer) &&
           source->producer->output_count == 1)
        source = source->producer->inputs[0];
    if (source->use_count > 1 || is_view(source->producer)) return false;
    retype(source, result->shape.type);
    return true;
}

static bool changes_float_width(const Node *node) {
    if (!node_is(node, "Cast") || !gpu_operator(node)) return false;
    ElementType from = node->inputs[0]->shape.type, to = node->outputs[0]->shape.type;
    return from == SARD_FLOAT32 ? type_is_16_bit(to) : to == SARD_FLOAT32 && type_is_16_bit(from);
}

void precision_absorb_casts(Graph *graph) {
    Arena *scratch = arena_child(graph->arena);
    Note *notes = note_graph(graph, scratch);
    for (Node *node = graph->first, *next; node; node = next) {
        next = node->next;
        if (!changes_float_width(node)) continue;
        Value *source = node->inputs[0], *result = node->outputs[0];
        if (may_be_known(notes, source) ||
            !(leave_to_readers(notes, source, result) || leave_to_writer(notes, source, result)))
            continue;
        // A later Cast must not undo this one's rounding.
        root_of(notes, source)->stays = root_of(notes, result)->stays = true;
        value_replace(result, source);
        graph_remove_node(graph, node);
    }
    arena_free(scratch);
}
