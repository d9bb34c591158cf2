// What an operator is: one row of a table, with the functions that the row names.
//
// Every row has a `signature` and is one of these:
// - Lowered (`lower`): it is rewritten into other operators while the model is read. Old opsets,
//   vendors' operators and operators that are mere compositions go this way, so that little is left
//   for the optimiser and the back ends to know.
// - A view (`shape` and `view`): its outputs are its first input with other strides.
// - Plain (`shape` and `reference`): its outputs' shapes follow from the inputs' shapes and from
//   the values of the inputs marked "!".
// - Dynamic (`evaluate`, and `shape` for whatever is known beforehand): it makes its own outputs,
//   since their sizes depend on data, or they are containers, or it runs subgraphs.
//
// A signature reads "data:T starts:index! axes:index!? -> T". An input is name:class, an output is
// a class, and these marks may follow:
//   ?  optional        *  repeats: once or more, or with ? any number of times
//   !  its values decide an output's shape
// The classes are:
//   T, U      tensors that share one element type; T's is in the row's `types`, U's is a number
//   index     int32 or int64            integer, real, number   any integer, float, or either
//   tensor    any tensor                any                     containers too
//   own       (an output) the row's `type` function sets it
// and each element type by its ONNX name: bool, int64, float, string...
#pragma once

#include "ops/attribute.h"

enum { OPSET_LATEST = INT32_MAX };

#define DOMAIN_ML "ai.onnx.ml"
#define DOMAIN_PREVIEW "ai.onnx.preview"
#define DOMAIN_TRAINING "ai.onnx.preview.training"
#define DOMAIN_MICROSOFT "com.microsoft"
#define DOMAIN_SARD "ai.sard" // Sard's own operators, and standard ones with something fused in.

typedef struct Builder Builder; // See ops/builder.h.

// In all four calls the inputs and outputs are padded to as many as the signature names, so a fixed
// position is always safe to look at. The types agree with the signature.

typedef struct {
    const Node *node;
    const void *attributes;
    const Shape *inputs; // See shape_is_present.
    Shape *outputs;      // They arrive with their types, and unknown rank and elements.
    int input_count, output_count;
    Arena *arena; // For a container's item.
} ShapeCall;

typedef struct {
    const Node *node;
    const void *attributes;
    const Tensor *inputs;  // Dense. See tensor_is_present.
    const Tensor *outputs; // Dense, allocated, uninitialised. At least one has elements.
    int input_count, output_count;
    Arena *scratch; // Reset after the call. Strings in the outputs may point into it or the inputs.
} RunCall;

typedef struct DynamicCall DynamicCall;
struct DynamicCall {
    const Node *node;
    const void *attributes;
    // NULL if left out. Tensors are dense and on the host, unless OPERATOR_PASSES_VALUES is set.
    Datum *const *inputs;
    Datum **outputs; // To be set to data that `scratch` or somebody else holds: inputs will do.
    int input_count, output_count;
    Arena *scratch; // Reset after the call, once the outputs have been retained.

    // Runs node->subgraphs[index], whose inputs end with the node's captured ones. The outputs are
    // held by `holder`, and may be on any device. Fails if the run has been cancelled.
    Status (*run_subgraph)(const DynamicCall *call, int index, Datum *const *inputs,
                           Datum **outputs, Arena *holder, Error *error);
    void *runner;
};

typedef struct {
    Builder *builder;
    const Operator *entry;
    void *attributes;
    Value *const *inputs; // NULL if left out. Any rank may be unknown.
    Value **outputs;      // To be set, for each that is wanted.
    const bool *wanted;   // Which outputs the model names.
    int input_count, output_count;
    int capture_count;
    int64_t opset;
} LowerCall;

typedef struct {
    Tensor tensor;  // Without data.
    int64_t offset; // In elements.
    int64_t taken;  // How much of the axis that is split the earlier outputs hold.
} View;

typedef enum {
    // The reference kernel sees each float as a double and each integer or bool as an int64 (uint64
    // stays itself), outputs too, so it is written once for every type. The node's values still
    // have the true types.
    OPERATOR_WIDENS = 1 << 0,
    // It only moves the elements of its T inputs to its outputs, by element size.
    OPERATOR_MOVES = 1 << 1,
    // `shape` copes with "!" inputs whose elements are symbolic or unknown (see shape_element).
    // Otherwise it is called only once they have `data`.
    OPERATOR_SYMBOLIC = 1 << 2,
    // `shape` copes with inputs of unknown rank. Otherwise it is called only once all are known.
    OPERATOR_ANY_RANK = 1 << 3,
    // When `shape` cannot be called, the outputs still have the first input's rank.
    OPERATOR_KEEPS_RANK = 1 << 4,
    // It reads its inputs' dimensions alone, so they may have no data.
    OPERATOR_READS_DIMS = 1 << 5,
    // It gives another answer each time, so it is never folded or shared.
    OPERATOR_RANDOM = 1 << 6,
    // A dynamic operator that takes tensors as they are, strided or on a device (see datum_place).
    OPERATOR_PASSES_VALUES = 1 << 7,
    // Its attributes start with a Formula: see ops/elementwise.h.
    OPERATOR_ELEMENTWISE = 1 << 8,
    // The caller's own, so no table of Sard's holds it.
    OPERATOR_CUSTOM = 1 << 15,
} OperatorFlag;

struct Operator {
    const char *name;   // NULL ends a table.
    const char *domain; // NULL for ONNX's own.
    int opsets[2];      // The first and last that the row serves. Left out: all.
    const char *signature;
    TypeSet types;    // What T may be. Left out: anything.
    int fused_inputs; // How many of the last inputs are Sard's own addition.
    unsigned flags;

    // Set these three by ATTRIBUTES.
    size_t attributes_size;
    const Field *fields;
    const void *defaults;

    // Checks the attributes once, and fills in any members that derive from them.
    Status (*prepare)(Arena *arena, void *attributes, Error *error);

    // With `shape` too, this may call lower_keep to leave the node as it is.
    Status (*lower)(const LowerCall *call, Error *error);

    // Sets the type, and for a container the kind and item, of each "own" output. No rank need be
    // known. It is also the place for rules on types that the signature cannot state.
    Status (*type)(const ShapeCall *call, Error *error);

    // Sets the outputs' dimensions, and refuses whatever would make a kernel misbehave. It runs
    // with symbols when the graph is built and with integers at each binding, so it should be
    // quick.
    Status (*shape)(const ShapeCall *call, Error *error);

    // Changes the view, which starts as the first input with any strides, into one output. Only "!"
    // inputs have data. False if no strides express it, which never happens for a dense input.
    bool (*view)(const RunCall *call, int output, View *view);

    // Kept plain: faster kernels are tested against it.
    Status (*reference)(const RunCall *call, Error *error);

    Status (*evaluate)(const DynamicCall *call, Error *error);

    // For an operator with subgraphs: what the subgraph's own input at `position` is at first.
    // `inputs` are the node's, without captures. *shape arrives as declared, or without a type.
    Status (*subgraph_input)(const void *attributes, const Shape *inputs, int input_count,
                             int position, Shape *shape, Error *error);

    // Once the subgraph has been read with those inputs: drops from them whatever a later trip may
    // contradict. If that changes any, it returns true and the subgraph is read again.
    bool (*subgraph_loosen)(const void *attributes, Shape *inputs, int count, int round);
};

// The struct, its fields, and its defaults as an initialiser: ATTRIBUTES(Gather, fields, 0).
#define ATTRIBUTES(Struct, table, ...)                                                  \
    .attributes_size = sizeof(Struct), .fields = (table), .defaults = &(const Struct) { \
        __VA_ARGS__                                                                     \
    }

// ---- Finding operators (registry.c) ----

// The row for a node of a model, or NULL. The domain is "" for ONNX's own. DOMAIN_SARD also finds
// the newest row of any other domain.
const Operator *operator_find(const char *domain, const char *name, int64_t opset);

// The newest row of that name, looked for in Sard's domain, then ONNX's, then the others.
const Operator *operator_newest(const char *name);

// Every table of rows, then NULL.
extern const Operator *const operator_families[];

// Accepts NULL, so that patterns can ask it of any value's producer. A custom operator is none of
// Sard's, whatever its name.
bool node_is(const Node *node, const char *name);

// ---- Signatures (signature.c) ----

typedef struct {
    int input_count, output_count; // As named, with a repeating one counted once.
    uint32_t deciding;             // A bit for each input marked "!".
    uint32_t moved;                // A bit for each input of class T.
    uint32_t optional_outputs;
    bool inputs_repeat, outputs_repeat;
} Signature;

Signature operator_signature(const Operator *entry);

// Whether a bit of `deciding`, `moved` or `optional_outputs` covers that position.
static inline bool signature_marks(uint32_t bits, int named_count, int position) {
    return named_count > 0 && (bits >> minimum(position, named_count - 1)) & 1;
}

// Checks that the inputs (without captures) fit the signature, and sets the outputs' types.
Status signature_apply(const Operator *entry, const Shape *inputs, int input_count, Shape *outputs,
                       int output_count, Error *error);
