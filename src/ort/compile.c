// The compile API, which saves a model's engine as an ONNX model with an EPContext node.
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "internal.h"

static const char EMBED[] = "ep.context_embed_mode";

struct OrtModelCompilationOptions {
    OrtSessionOptions *options;
    uint32_t flags;

    // The model is at the path, or else in the bytes.
    char *input_path;
    const void *input;
    size_t input_size;

    // The result goes to the function, to a buffer, or to a file.
    OrtWriteBufferFunc write;
    void *write_user;
    OrtAllocator *allocator;
    void **output;
    size_t *output_size;
    char *output_path;
};

OrtStatus *
CreateModelCompilationOptionsFromSessionOptions(const OrtEnv *environment UNUSED,
                                                const OrtSessionOptions *options,
                                                OrtModelCompilationOptions **compilation) {
    ALLOCATE(*compilation, 1);
    OrtStatus *status = CloneSessionOptions(options, &(*compilation)->options);
    if (status) free(*compilation);
    return status;
}

void ReleaseModelCompilationOptions(OrtModelCompilationOptions *compilation) {
    if (!compilation) return;
    ReleaseSessionOptions(compilation->options);
    free(compilation->input_path);
    free(compilation->output_path);
    free(compilation);
}

// ---- Settings ----

static OrtStatus *set_path(char **field, const OrtChar *path) {
    REQUIRE(path && *path, "the path is empty");
    free(*field);
    return (*field = path_from_native(path)) ? NULL : out_of_memory();
}

OrtStatus *ModelCompilationOptions_SetInputModelPath(OrtModelCompilationOptions *compilation,
                                                     const OrtChar *path) {
    return set_path(&compilation->input_path, path);
}

OrtStatus *ModelCompilationOptions_SetInputModelFromBuffer(OrtModelCompilationOptions *compilation,
                                                           const void *bytes, size_t size) {
    REQUIRE_GIVEN(bytes);
    free(compilation->input_path);
    compilation->input_path = NULL;
    compilation->input = bytes;
    compilation->input_size = size;
    return NULL;
}

OrtStatus *ModelCompilationOptions_SetOutputModelPath(OrtModelCompilationOptions *compilation,
                                                      const OrtChar *path) {
    compilation->write = NULL;
    compilation->allocator = NULL;
    return set_path(&compilation->output_path, path);
}

OrtStatus *ModelCompilationOptions_SetOutputModelBuffer(OrtModelCompilationOptions *compilation,
                                                        OrtAllocator *allocator, void **bytes,
                                                        size_t *size) {
    REQUIRE(allocator && bytes && size, "the allocator, or a place for the result, is NULL");
    compilation->write = NULL;
    compilation->allocator = allocator;
    compilation->output = bytes;
    compilation->output_size = size;
    return NULL;
}

OrtStatus *ModelCompilationOptions_SetOutputModelWriteFunc(OrtModelCompilationOptions *compilation,
                                                           OrtWriteBufferFunc function,
                                                           void *user) {
    REQUIRE_GIVEN(function);
    compilation->write = function;
    compilation->write_user = user;
    return NULL;
}

OrtStatus *ModelCompilationOptions_SetEpContextEmbedMode(OrtModelCompilationOptions *compilation,
                                                         bool embeds) {
    return pairs_set_number(&compilation->options->entries, EMBED, embeds);
}

OrtStatus *
ModelCompilationOptions_SetGraphOptimizationLevel(OrtModelCompilationOptions *compilation,
                                                  GraphOptimizationLevel level) {
    return SetSessionGraphOptimizationLevel(compilation->options, level);
}

OrtStatus *ModelCompilationOptions_SetFlags(OrtModelCompilationOptions *compilation,
                                            uint32_t flags) {
    compilation->flags = flags;
    return NULL;
}

// ---- Compiling ----

static SardStatus save(const OrtModelCompilationOptions *compilation, SardOptions *options,
                       const char *path, bool must_embed, SardError *error) {
    if (must_embed && sard_options_set(options, EMBED, "1", error)) return error->code;
    if (compilation->input_path)
        return sard_model_compile(compilation->input_path, options, path, error);
    SardEngine *engine;
    if (sard_options_set(options, "ep.context_enable", "1", error) ||
        sard_options_set(options, "ep.context_file_path", path, error) ||
        sard_engine_load_bytes(compilation->input, compilation->input_size, options, &engine,
                               error))
        return error->code;
    sard_engine_free(engine);
    return SARD_OK;
}

static OrtStatus *compile_to(const OrtEnv *environment,
                             const OrtModelCompilationOptions *compilation, const char *path,
                             bool must_embed) {
    Logger logger;
    SardOptions *options = NULL;
    SardError error;
    OrtStatus *status = options_translate(environment, compilation->options, &logger, &options);
    if (!status && save(compilation, options, path, must_embed, &error))
        status = failure_from(&error);
    sard_options_free(options);
    return status;
}

static OrtStatus *file_failure(const char *path) {
    return failure(ORT_FAIL, "cannot use the temporary file %s: %s", path, strerror(errno));
}

static OrtStatus *deliver(const OrtModelCompilationOptions *compilation, FILE *file,
                          const char *path) {
    if (compilation->write) {
        char block[1 << 14];
        for (size_t size; (size = fread(block, 1, sizeof block, file));)
            TRY(compilation->write(compilation->write_user, block, size));
        return ferror(file) ? file_failure(path) : NULL;
    }
    int64_t size = stream_size(file);
    if (size < 0) return file_failure(path);
    TRY(AllocatorAlloc(compilation->allocator, (size_t)size, compilation->output));
    *compilation->output_size = fread(*compilation->output, 1, (size_t)size, file);
    if (*compilation->output_size == (size_t)size) return NULL;
    compilation->allocator->Free(compilation->allocator, *compilation->output);
    return file_failure(path);
}

// A model in memory has no folder for a second file, so its engine is always embedded.
static OrtStatus *compile_to_memory(const OrtEnv *environment,
                                    const OrtModelCompilationOptions *compilation) {
    char folder[PATH_CAPACITY], path[PATH_CAPACITY + 16];
    if (!temporary_folder_create(folder)) return file_failure(folder);
    snprintf(path, sizeof path, "%s/model.onnx", folder);
    OrtStatus *status = compile_to(environment, compilation, path, true);
    FILE *file = status ? NULL : stream_open(path, false);
    if (!status) status = file ? deliver(compilation, file, path) : file_failure(path);
    if (file) fclose(file);
    path_remove(path);
    path_remove(folder);
    return status;
}

OrtStatus *CompileModel(const OrtEnv *environment, const OrtModelCompilationOptions *compilation) {
    REQUIRE(compilation->input_path || compilation->input, "no input model was set");
    if (compilation->write || compilation->allocator)
        return compile_to_memory(environment, compilation);
    const char *path = compilation->output_path;
    bool must_be_new = compilation->flags & OrtCompileApiFlags_ERROR_IF_OUTPUT_FILE_EXISTS;
    REQUIRE(path || (compilation->input_path && !must_be_new), "no output path was set");
    if (must_be_new && (file_exists(path) || folder_exists(path)))
        return failure(ORT_FAIL, "%s exists already", path);
    return compile_to(environment, compilation, path, false);
}
