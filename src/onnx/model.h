// Reading and writing ONNX files.
#pragma once

#include "ops/operator.h"

// Fixes a named dynamic dimension of the inputs.
typedef struct {
    const char *name;
    int64_t size;
} DimOverride;

typedef struct {
    const char *path;  // The file to read, or NULL for `bytes`.
    const void *bytes; // They last until every transient constant has been packed or copied.
    size_t size;
    const char *external_folder; // Where external data lies, for `bytes`. May be NULL.
    const DimOverride *overrides;
    size_t override_count;
    const Operator *custom_operators; // A table that is searched first. May be NULL.
    const Log *log;
} ModelSource;

typedef struct {
    SardModelInfo info;
    Graph *graph;     // Its inputs and outputs are those of `info`, in the same order.
    Datum **defaults; // For each input: the initializer that a feed overrides, or NULL.
} Model;

// Reads and checks a model, lowering its operators and inferring its shapes. All of it lives in the
// arena, but large constants are transient views of the model's bytes. A file stays mapped for as
// long as one of them does. Every unsupported operator is listed in one error.
Status model_read(Arena *arena, const ModelSource *source, Model *model, Error *error);

// Fills in the description alone, which works whatever the model's operators are.
Status model_describe(Arena *arena, const ModelSource *source, SardModelInfo *info, Error *error);

// Finds a file that a model names, relative to `folder` or (with NULL) to the model's own. Refuses
// one that is missing or lies outside. `model_path` may be NULL if there is a folder.
Status model_find_companion(Arena *arena, const char *model_path, const char *folder,
                            const char *location, const char **path, Error *error);

// Writes the graph as it stands, with weights in a file beside it if they pass protobuf's limit.
// Sard's own operators and fused nodes are in DOMAIN_SARD, and read back as they were.
Status model_write(const Model *model, const char *path, Error *error);
