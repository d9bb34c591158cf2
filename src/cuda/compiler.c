// Each kernel is a program of its own, so that models share them in the cache, and so that all
// cores can compile at once.
#include "cuda/compiler.h"

#include "base/pool.h"
#include "cuda/cache.h"

#include <inttypes.h>
#include <string.h>

typedef struct _nvrtcProgram *Compilation; // NOLINT(bugprone-reserved-identifier)

#define NVRTC_FUNCTIONS(FUNCTION)                                                        \
    FUNCTION(version, nvrtcVersion, int *, int *)                                        \
    FUNCTION(create, nvrtcCreateProgram, Compilation *, const char *, const char *, int, \
             const char *const *, const char *const *)                                   \
    FUNCTION(destroy, nvrtcDestroyProgram, Compilation *)                                \
    FUNCTION(compile, nvrtcCompileProgram, Compilation, int, const char *const *)        \
    FUNCTION(log_size, nvrtcGetProgramLogSize, Compilation, size_t *)                    \
    FUNCTION(log, nvrtcGetProgramLog, Compilation, char *)                               \
    FUNCTION(binary_size, nvrtcGetCUBINSize, Compilation, size_t *)                      \
    FUNCTION(binary, nvrtcGetCUBIN, Compilation, char *)

static struct {
    NVRTC_FUNCTIONS(DECLARE_FUNCTION)
} nvrtc;

#define NVRTC_ROW(member, symbol, ...) {#symbol, (void *)&nvrtc.member},
static Library library = {
    .title = "NVRTC",
    .file = "libnvrtc.so",
    .package = "cuda_nvrtc",
    .advice = INSTALL_ADVICE,
    .functions = (const LibraryFunction[]){NVRTC_FUNCTIONS(NVRTC_ROW){0}},
};

Status cuda_compiler_version(Label *version, Error *error) {
    TRY(cuda_library_load(&library, error));
    int major = 0, minor = 0;
    nvrtc.version(&major, &minor);
    label_append(version, "%d.%d", major, minor);
    return SARD_OK;
}

typedef struct {
    const Launch *launch;
    String key;
    const char *target; // NVRTC's option.
    Compilation compilation;
    int result;
} Job;

static void destroy_job(void *argument) {
    Job *job = argument;
    if (job->compilation) nvrtc.destroy(&job->compilation);
}

static void compile(const void *argument, int64_t index, int thread) {
    (void)thread;
    Job *job = ((Job *const *)argument)[index];
    int files = 0;
    while (cuda_file_names[files]) files++;
    const char *options[] = {job->target, "--std=c++20", "--device-as-default-execution-space"};
    job->result = nvrtc.create(&job->compilation, job->launch->source, "kernel.cu", files,
                               cuda_file_texts, cuda_file_names);
    if (!job->result) job->result = nvrtc.compile(job->compilation, COUNT_OF(options), options);
}

static Status take_binary(const Job *job, Arena *scratch, String *binary, Error *error) {
    size_t size = 0;
    if (!job->result && !nvrtc.binary_size(job->compilation, &size)) {
        char *bytes = arena_reserve(scratch, size, 1);
        *binary = (String){bytes, size};
        if (!nvrtc.binary(job->compilation, bytes)) return SARD_OK;
    }
    if (job->compilation) nvrtc.log_size(job->compilation, &size);
    char *log = arena_allocate(scratch, size + 1, 1);
    if (job->compilation) nvrtc.log(job->compilation, log);
    return error_set(error, SARD_DEVICE_ERROR,
                     "NVRTC could not compile the kernel %s with %s (error %d): %s",
                     job->launch->name, job->target, job->result, log);
}

static Status load_function(const Launch *launch, const void *binary, DeviceFunction *function,
                            Error *error) {
    Label name = {"sard_"};
    label_append(&name, "%s", launch->name);
    Module module;
    int result = driver.load_module(&module, binary);
    if (!result) result = driver.find_function(function, module, name.text);
    if (!result && launch->geometry.shared_bytes)
        result = driver.set_function_attribute(*function,
                                               CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                               (int)launch->geometry.shared_bytes);
    // Kernels can share a multiprocessor, and so overlap, only if they divide its cache alike.
    if (!result)
        result = driver.set_function_attribute(
            *function, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 100);
    return cuda_check(result, "loading a kernel", error);
}

// An imagined GPU has only a mark that the kernel compiles.
static Status install(Gpu *gpu, const Launch *launch, String binary, Error *error) {
    if (map_get_text(&gpu->functions, launch->source)) return SARD_OK;
    DeviceFunction function = (DeviceFunction)gpu;
    if (gpu->context) TRY(load_function(launch, binary.bytes, &function, error));
    *map_insert_text(&gpu->build_arena, &gpu->functions, launch->source) = function;
    return SARD_OK;
}

// Whichever NVRTC made a binary, it serves. One that the driver refuses is compiled again.
static String cache_key(const Gpu *gpu, const Launch *launch, Arena *scratch) {
    uint64_t hash = 0;
    for (const char *const *text = cuda_file_texts; *text; text++)
        hash = hash_bytes(hash, *text, strlen(*text));
    Text key = {.arena = scratch};
    text_format(&key, "sm_%d %" PRIx64 "\n%s", gpu->architecture, hash, launch->source);
    return (String){key.bytes, key.length};
}

static Status compile_all(const CudaBackend *backend, Job **jobs, size_t count, Arena *scratch,
                          Error *error) {
    TRY(cuda_library_load(&library, error));
    pool_run(backend->gpu->host_cores, (int64_t)count, compile, (const void *)jobs);
    for (size_t i = 0; i < count; i++) {
        String binary;
        TRY(take_binary(jobs[i], scratch, &binary, error));
        TRY(install(backend->gpu, jobs[i]->launch, binary, error));
        cache_write(backend, jobs[i]->key, binary, scratch);
        cuda_count(backend, COUNTER_COMPILED);
    }
    return SARD_OK;
}

// Returns whether all were loaded already.
static bool take_loaded(const Gpu *gpu, const Step *steps, size_t count) {
    bool all = true;
    for (size_t i = 0; i < count; i++) {
        Launch *launch = &((GpuStep *)steps[i].arguments)->launch;
        if (!launch->source || launch->function) continue;
        launch->function = map_get_text(&gpu->functions, launch->source);
        all &= launch->function != NULL;
    }
    return all;
}

static Status find_all(const CudaBackend *backend, const Step *steps, size_t count, Arena *scratch,
                       Error *error) {
    Gpu *gpu = backend->gpu;
    // An engine that is being saved wants the binaries of those that are loaded already, too.
    if (!backend->collection && take_loaded(gpu, steps, count)) return SARD_OK;
    const char *target = arena_format(scratch, "--gpu-architecture=sm_%d%s", gpu->architecture,
                                      gpu->architecture == HOPPER ? "a" : "");
    Map seen = {0};
    LIST(Job *) jobs = {0};
    for (size_t i = 0; i < count; i++) {
        const Launch *launch = &((GpuStep *)steps[i].arguments)->launch;
        if (!launch->source || launch->function) continue;
        void **slot = map_insert_text(scratch, &seen, launch->source);
        if (*slot) continue;
        Job *job = *slot = ARENA_NEW(scratch, Job);
        *job = (Job){.launch = launch, .key = cache_key(gpu, launch, scratch), .target = target};
        String cached = cache_read(backend, job->key, scratch);
        if (cached.bytes && !install(gpu, launch, cached, error)) continue;
        arena_defer(scratch, destroy_job, job);
        LIST_PUSH(scratch, &jobs, job);
    }
    if (jobs.count) TRY(compile_all(backend, jobs.items, jobs.count, scratch, error));
    take_loaded(gpu, steps, count);
    return SARD_OK;
}

Status cuda_find_functions(const CudaBackend *backend, const Step *steps, size_t count,
                           Arena *scratch, Error *error) {
    Status status;
    mutex_lock(&backend->gpu->build_lock);
    ON_GPU(backend->gpu, status, error, find_all(backend, steps, count, scratch, error));
    mutex_unlock(&backend->gpu->build_lock);
    return status;
}
