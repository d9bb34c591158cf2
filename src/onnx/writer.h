// What the parts of the writer share. A model becomes the structs of proto.h, which point at its
// weights where they lie, and those are then encoded.
#pragma once

#include "base/map.h"
#include "onnx/model.h"
#include "onnx/proto.h"

enum { OLDEST_WRITTEN_OPSET = 21, MAX_PROTOBUF_SIZE = INT32_MAX };

typedef struct {
    Arena *arena;
    Error *error;
    const Model *model;
    bool is_engine; // Then nothing need be standard ONNX.

    ModelProto proto;
    LIST(OpsetProto) opsets;
    Map names, node_names; // All that are taken, in every graph.
    Map constants;         // Their names, by their data.
    LIST(TensorProto) initializers;
    size_t serial;
} Writer;

#define WRITER_KEEP(writer, Type, ...) \
    ((Type *)arena_copy((writer)->arena, &(Type){__VA_ARGS__}, 1, sizeof(Type)))

// ---- Parts (write_parts.c) ----

TensorProto *write_tensor(Writer *writer, const char *name, const Tensor *tensor);
TypeProto *write_type(Writer *writer, const SardType *type);

Entries write_properties(Writer *writer, const SardProperty *properties, size_t count);

// For any kind but a graph.
AttributeProto write_attribute(Writer *writer, const Attribute *attribute);

// Fills in the model's description and its graph's ports. The inputs with a default may be left
// out.
void write_description(Writer *writer, bool with_defaults);

// Moves the bytes of each large initializer to the end of `weights`, at a cache line's start.
void write_weights_apart(Writer *writer, const char *location, Pieces *weights);

// Appends zeros up to a multiple of `alignment`, and returns the new size.
size_t pieces_pad(Arena *arena, Pieces *pieces, size_t size, size_t alignment);

// The version that the model imports, which is raised to `least` if need be.
int64_t write_opset(Writer *writer, const char *domain, int64_t least);

Pieces write_encoded(Writer *writer);

// ---- Whole models (write.c, wrapper.c) ----

// Fills in writer->proto.
Status write_model(Writer *writer);

Status wrapper_write(Writer *writer, const EngineTarget *target, const Pieces *engine);
