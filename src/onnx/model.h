// Reading and writing ONNX files, and engine files, which hold an optimised model ready to map.
#pragma once

#include "ops/operator.h"

// Fixes a named dynamic dimension of the inputs.
typedef struct {
    const char *name;
    int64_t size;
} DimOverride;

// An initializer or a file that the caller gives in place of the model's own.
typedef struct {
    const char *name;
    Datum *datum; // Dense and on the host. A file is a vector of bytes.
} Substitute;

typedef LIST(Substitute) Substitutes;

typedef struct {
    const char *path;  // The file to read, or NULL for `bytes`.
    const void *bytes; // They last until every transient constant has been packed or copied.
    size_t size;
    const char *external_folder; // Where external data lies. NULL means beside `path`.
    const DimOverride *overrides;
    size_t override_count;
    const Operator *custom_operators; // A table that is searched first. May be NULL.
    Substitutes initializers, files;
    const Log *log;

    int threads;              // For checksums. With more than one, the caller holds the pool.
    const char *wrapper_path; // Where `bytes` came from, if they name an engine's file. Or NULL.
    bool trusts_engine_path;  // That file may lie outside the model's folder.
} ModelSource;

// Something that a back end has worked out for one kind of hardware, and can work out again: a GPU
// kernel, or a tuning choice. The key says all that it depends on.
typedef struct {
    String key, contents;
} CacheEntry;

typedef LIST(CacheEntry) CacheEntries;

typedef struct {
    SardModelInfo info;
    Graph *graph;       // Its inputs and outputs are those of `info`, in the same order.
    Datum **defaults;   // For each input: the initializer that a feed overrides, or NULL.
    CacheEntries cache; // An engine's cache section.
} Model;

// Reads and checks a model, lowering its operators and inferring its shapes. All of it lives in the
// arena, but large constants are transient views of the model's bytes. A file stays mapped for as
// long as one of them does. Every unsupported operator is listed in one error.
//
// It reads engine files too, bare or wrapped, and then sets info.engine_facts. Their constants stay
// in the mapping, and may be packed.
Status model_read(Arena *arena, const ModelSource *source, Model *model, Error *error);

// Fills in the description alone, which works whatever the model's operators are.
Status model_describe(Arena *arena, const ModelSource *source, SardModelInfo *info, Error *error);

// Writes the graph as it stands, with weights in a file beside it if they pass protobuf's limit.
// Sard's own operators and fused nodes are in DOMAIN_SARD, and read back as they were.
Status model_write(const Model *model, const char *path, Error *error);

// A checksum of the model and its external data. False for an engine, or if reading would fail.
bool model_fingerprint(Arena *arena, const ModelSource *source, uint64_t *sum);

typedef enum {
    ENGINE_BARE,
    ENGINE_BESIDE,  // In a file beside an ONNX model that names it.
    ENGINE_EMBEDDED // Inside an ONNX model.
} EngineForm;

typedef struct {
    const char *path;
    EngineForm form;
    const char *prefix; // For the name of the wrapping node. May be NULL.
    const SardProperty *facts;
    size_t fact_count;
    int threads;
} EngineTarget;

// Writes the graph as it stands, with its packed constants, which must all be on the host, and the
// model's cache section.
Status model_write_engine(const Model *model, const EngineTarget *target, Error *error);
