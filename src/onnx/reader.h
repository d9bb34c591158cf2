// What the parts of the reader share. A model is decoded into the structs of proto.h, surveyed for
// its description, and then built into a graph node by node.
#pragma once

#include "base/map.h"
#include "onnx/model.h"
#include "onnx/proto.h"
#include "ops/builder.h"

#include <string.h>

enum { MAX_NESTING = 64 }; // Of subgraphs and function calls together.

typedef struct {
    Arena *arena;   // The model's.
    Arena *scratch; // Freed when reading ends.
    const ModelSource *source;
    Error *error;

    String bytes;
    Datum *file;    // What the bytes belong to, or NULL if they are the caller's.
    Datum *weights; // An engine's, which stay where they are. NULL for any other model.
    ModelProto proto;

    Map external_files; // By location.
    Map substitutes;    // The caller's initializers, by name.
    Map opsets;         // The model's imports, by domain.
    Map functions;
    LIST(const TensorProto *) external_tensors;
    Text key; // Room for building a map's key.

    int64_t work_left; // Bounds what functions and loops can multiply a small file into.
    LIST(Value *) constants;
} Reader;

static inline const char *reader_keep(const Reader *reader, const char *text) {
    return *text ? arena_text(reader->arena, text, strlen(text)) : "";
}

static inline String reader_keep_bytes(const Reader *reader, String bytes) {
    return (String){arena_text(reader->arena, bytes.bytes, bytes.length), bytes.length};
}

// ---- The file (open.c, foreign.c) ----

// Maps and decodes the source, or says what it is instead of a model.
Status reader_open(Reader *reader, Arena *arena, const ModelSource *source, Error *error);

// For a file of a kind that people mistake for a model: what it is and what to do. Otherwise NULL.
const char *foreign_format(Arena *arena, String bytes);

// ---- Engines (engine_format.c, wrapper.c) ----

bool is_engine(String bytes);

// Checks the reader's bytes, and narrows them to the graph. `subject` says where they are from.
Status engine_open(Reader *reader, const char *subject);

// Copies an engine's cache section into the model's arena. Any other model has none.
CacheEntries engine_read_cache(const Reader *reader);

// Whether the decoded model only wraps an engine, and turning the reader to that engine's bytes.
bool is_wrapper(const Reader *reader);
Status wrapper_open(Reader *reader, const char **subject);

// Checks that a wrapper has its engine's inputs and outputs.
Status wrapper_check(const GraphProto *wrapper, const GraphProto *engine, Error *error);

// For an EPContext node that is not such a wrapper: why Sard cannot run it. Otherwise NULL.
const char *wrapper_problem(Arena *arena, const NodeProto *node);

// ---- Tensors (tensor.c, external.c) ----

enum { SMALL_TENSOR = 1024 }; // Bytes. Copying these costs less than referring to them.

// The datum is held until reading ends.
Status tensor_read(Reader *reader, TensorProto *proto, Datum **datum);
Status sparse_tensor_read(Reader *reader, SparseTensorProto *proto, Datum **datum);

// The same for an initializer, which the caller may have replaced.
Status initializer_read(Reader *reader, TensorProto *proto, Datum **datum);
Status sparse_initializer_read(Reader *reader, SparseTensorProto *proto, Datum **datum);

// The tensor's type and dimensions, without data.
Status tensor_describe(int64_t type, const Sizes *dims, Tensor *tensor, Error *error);

// The bytes that so many elements take in a file.
static inline size_t stored_size(ElementType type, int64_t count) {
    size_t bits = element_infos[type].bits;
    return bits < 8 ? ((size_t)count * bits + 7) / 8 : (size_t)count * (bits / 8);
}

// Finds `size` bytes where the tensor's entries say, and the file that they belong to.
Status external_read(Reader *reader, const TensorProto *proto, size_t size, const char **bytes,
                     Datum **file);

// Finds a file that a model names, relative to `folder` or (with NULL) to the model's own. Refuses
// one that is missing or lies outside. `model_path` may be NULL if there is a folder.
Status find_companion(Arena *arena, const char *model_path, const char *folder,
                      const char *location, const char **path, Error *error);

// Maps the file that holds a tensor's external data.
Status external_open(Reader *reader, const TensorProto *proto, Datum **file);

// ---- Types and the description (type.c, describe.c) ----

// Lives in the model's arena. What is missing or unknown to Sard becomes a tensor of no type.
const SardType *type_read(const Reader *reader, const TypeProto *proto);

// Refuses a type that no value can have. Dynamic dimensions are left unknown.
Status type_to_shape(Arena *arena, const SardType *type, Shape *shape, Error *error);
const SardType *type_from_shape(Arena *arena, const Shape *shape);
const char *type_name(Arena *arena, const SardType *type);

Status reader_describe(Reader *reader, SardModelInfo *info);

// The names of a graph's initializers, the sparse ones too.
Map initializer_names(Arena *arena, const GraphProto *graph);

// ---- Operators and functions (survey.c) ----

typedef struct {
    const FunctionProto *proto;
    Map opsets;
    bool surveyed;
    bool is_open; // A call of it is being inlined.
} LocalFunction;

// What a node stands for: a row, a function of the model, or neither.
typedef struct {
    const char *domain;
    int64_t opset;
    const Operator *entry;
    LocalFunction *function;
} Callee;

// `opsets` are the imports of the function or model that the node is in.
Callee callee_find(Reader *reader, const Map *opsets, const NodeProto *node);

// Indexes the imports and functions, and counts the operators and parameters.
Status reader_survey(Reader *reader, SardModelInfo *info);

// Lists all that Sard cannot run in one error, and warns of opsets newer than it knows.
Status reader_check_support(const Reader *reader, const SardModelInfo *info);

// ---- Building the graph (scope.c, node.c, subgraph.c, function.c) ----

// The names that a graph or one call of a function sees. There is no chain of outer scopes: a
// subgraph's is given all that it uses of them beforehand.
typedef struct {
    Reader *reader;
    Graph *graph;
    Arena *arena; // Freed when the scope ends.
    Map names;
    const Map *opsets;
    const Map *arguments; // In a function: the call's attributes by name, each a BoundAttribute.
    const char *prefix;   // For names, to tell the calls of a function apart.
    int depth;
} Scope;

typedef struct {
    const AttributeProto *proto; // NULL if it refers to an attribute that the call left out.
    const Scope *scope;          // Where it was written.
} BoundAttribute;

// Starts a scope that has no names yet, and is otherwise like the one it is made from.
Status scope_open(Scope *scope, const Scope *outer, Graph *graph);

// The value is NULL for an input that the call of a function left out.
Status scope_define(Scope *scope, const char *name, Value *value);
Status scope_find(const Scope *scope, const char *name, Value **value);

// The model's name for something in the scope, in the model's arena.
const char *scope_name(const Scope *scope, const char *name);

Value *scope_add_constant(const Scope *scope, const char *name, Datum *datum);

// A constant of the scope's graph with the same data, plain and packed, as one of another.
Value *scope_share_constant(const Scope *scope, const Value *constant);

// Defines each initializer as a constant, or puts it in `defaults` if its name is defined already.
Status scope_read_initializers(Scope *scope, const GraphProto *proto, Map *defaults);

// Adds the nodes in an order in which they can run.
Status scope_read_nodes(Scope *scope, const NodeProtos *nodes);

// Adds a graph's nodes, and sets its outputs.
Status scope_read_body(Scope *scope, const GraphProto *proto);

// Counts work against the limit on expansion, in bytes of the file.
Status reader_spend(Reader *reader, size_t amount);
enum { NODE_COST = 256 };

// Adds a node whose inputs are all defined, and sets each output that it names.
Status node_read(const Scope *scope, const NodeProto *proto, Value **outputs);

// Follows a reference to an attribute of the function's call.
BoundAttribute attribute_bind(const Scope *scope, const AttributeProto *proto);

Status function_inline(const Scope *caller, const NodeProto *call, const char *name,
                       LocalFunction *function, Value *const *inputs, Value **outputs);

const Names *graph_outer_names(Reader *reader, GraphProto *proto);

// A graph attribute, whose graph is empty until its node's other attributes have been parsed.
typedef struct {
    const char *name;
    BoundAttribute source;
    Graph *graph;
} Subgraph;

typedef LIST(Subgraph) Subgraphs;

// Fills in the subgraphs, and adds what they capture to the request's inputs.
Status subgraphs_read(const Scope *scope, const Subgraphs *subgraphs, NodeRequest *request);
