// Adding checked nodes to a graph: for the reader, for lowerings and for rewrites.
//
//     Value *scaled = emit(builder, VALUES(x, emit_scalar(builder, type, 0.5)), "Mul");
//     call->outputs[0] = emit(builder, VALUES(scaled), "Softmax axis=%d", axis);
//     return builder->status;
//
// The first failure is kept in the builder, and from then on every call returns a harmless dummy,
// so one check at the end is enough.
#pragma once

#include "ops/operator.h"

struct Builder {
    Graph *graph;
    Node *before;     // Where new nodes go. NULL means at the end.
    const char *name; // For the new nodes. NULL means "".
    Error *error;
    Status status;
};

typedef struct {
    Value *const *items; // NULL for one that is left out.
    int count;
} Values;

#define VALUES(...) ((Values){(Value *[]){__VA_ARGS__}, (int)COUNT_OF(((Value *[]){__VA_ARGS__}))})

// Adds the newest version of an operator, lowered if that is its way, and returns its first output.
// The text is its name and then its attributes, as attributes_from_text reads them. Print a float
// with number_text(x, 9), since "%g" follows the locale.
Value *emit(Builder *builder, Values inputs, const char *format, ...) PRINTF_LIKE(3);

// The same for several outputs.
void emit_many(Builder *builder, Values inputs, Value **outputs, int output_count,
               const char *format, ...) PRINTF_LIKE(5);

// The same with the operator's own struct, which is copied and then prepared. What it points to
// must last as long as the graph.
Value *emit_with(Builder *builder, Values inputs, const char *name, const void *attributes);

// Constants: a scalar of any type with a wide form, and a vector of int64.
Value *emit_scalar(Builder *builder, ElementType type, double number);
Value *emit_integers(Builder *builder, const int64_t *items, size_t count);
#define EMIT_INTEGERS(builder, ...) \
    emit_integers(builder, (int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})))

// A node with its attributes already parsed.
typedef struct {
    const Operator *entry;
    int64_t opset;
    void *attributes;
    Values inputs;
    int capture_count;  // Of the last inputs.
    const bool *wanted; // Which outputs are needed. NULL means all.
    int output_count;
} NodeRequest;

// The general form of all the above. Sets each wanted output. These may be values that existed
// before, and a new one has no name.
Status builder_add(Builder *builder, const NodeRequest *request, Value **outputs);

// The same for a node of a model, at the end of its graph. A subgraph may never run, so shapes that
// a lowering refuses there are reported only if it does. It is in ops/control/refusal.c.
Status builder_add_lenient(Builder *builder, const NodeRequest *request, Value **outputs);

// For a `lower` function: adds the node itself, unchanged.
Status lower_keep(const LowerCall *call);

// For a `lower` function: adds the newest version of an operator with other inputs, the same
// outputs and that version's struct, which is copied and then prepared (NULL means its defaults).
Status lower_to(const LowerCall *call, Values inputs, const char *name, const void *attributes);
