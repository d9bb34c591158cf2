// The options of an engine. Their names are known to option_names.c alone.
#pragma once

#include "cuda/cuda.h"
#include "onnx/model.h"
#include "ops/custom.h"
#include "opt/optimize.h"
#include "runtime/profile.h"

typedef enum { PRECISION_FP32, PRECISION_FP16, PRECISION_BF16 } Precision;
typedef enum { KERNELS_TUNED, KERNELS_REFERENCE } KernelChoice;

typedef struct {
    const char *name, *value;
} Setting;

// What concerns engine files.
typedef struct {
    bool is_wanted;
    bool is_sole_aim; // The engine will not be run, so it needs no GPU.
    bool embeds;
    const char *path; // A file or folder. It also tells where a wrapper given as bytes is from.
    const char *node_prefix;

    bool is_strict, trusts_path, recompiles;

    bool caches;
    const char *cache_folder, *cache_prefix;
} Saving;

struct SardOptions {
    Arena arena;
    LIST(Setting) given; // In order, so that a copy can be made by setting them again.
    Log log;

    int64_t threads;     // Zero means one for each core.
    size_t memory_limit; // Zero means none.
    SardDevice device;
    bool names_device;
    Precision precision;
    OptimizeLevel optimization;
    KernelChoice kernels;
    int64_t seed; // Negative if none is given.
    const char *instruction_set;
    const char *disabled_rules;
    const char *optimized_model_path;
    const char *external_data_folder;
    LIST(DimOverride) overrides;
    const char *shapes[PROFILE_POINTS];
    CustomOperators custom_operators;
    Substitutes initializers, files;
    Saving saving;
    CudaOptions cuda; // Apart from what the members above say.
};

extern const SardOptions default_options;

Status options_set(SardOptions *options, const char *name, const char *value, Error *error);

// Fills in all of a source that the options decide, apart from its log.
void options_describe_source(Arena *arena, const SardOptions *options, ModelSource *source);
