#include "cuda/gpu.h"

#include "base/pool.h"

enum { MAX_GPUS = 32, TYPICAL_MULTIPROCESSORS = 132 };

Driver driver;

#define DRIVER_ROW(member, symbol, ...) {#symbol, (void *)&driver.member},
Library cuda_driver_library = {
    .title = "NVIDIA's driver",
    .file = "libcuda.so",
    .version = 1,
    .advice = "install a driver of release 550 or later",
    .functions = (const LibraryFunction[]){DRIVER_FUNCTIONS(DRIVER_ROW){0}},
};

static Mutex lock = MUTEX_INITIALIZER;
static Gpu real[MAX_GPUS], imagined[MAX_GPUS];

Status cuda_check(int result, const char *doing, Error *error) {
    if (!result) return SARD_OK;
    const char *text = NULL;
    driver.error_text(result, &text);
    if (result == CUDA_ERROR_NOT_INITIALIZED)
        text = "the driver cannot start, which is so in a process that was forked after its parent "
               "had used a GPU or looked for one; spawn the process instead";
    return error_set(error, result == CUDA_ERROR_OUT_OF_MEMORY ? SARD_NO_MEMORY : SARD_DEVICE_ERROR,
                     "the GPU failed while %s: %s (CUDA error %d)", doing,
                     text ? text : "no reason given", result);
}

static Status check_architecture(const Gpu *gpu, Error *error) {
    if (gpu->architecture >= OLDEST_ARCHITECTURE) return SARD_OK;
    return error_set(error, SARD_DEVICE_ERROR,
                     "%s is sm_%d, and Sard needs sm_%d (Ampere) or later", gpu->name,
                     gpu->architecture, OLDEST_ARCHITECTURE);
}

Status gpu_describe(int index, Gpu *gpu, Error *error) {
    TRY(cuda_library_load(&cuda_driver_library, error));
    TRY(cuda_check(driver.initialize(0), "starting", error));
    int count, handle, major, minor;
    TRY(cuda_check(driver.device_count(&count), "starting", error));
    if (index < 0 || index >= minimum(count, MAX_GPUS))
        return error_set(error, SARD_DEVICE_ERROR, "there is no GPU %d: the driver reports %d",
                         index, count);
    int result = driver.device(&handle, index);
    if (!result) result = driver.device_name(gpu->name, sizeof gpu->name, handle);
    const struct {
        int *value, attribute;
    } wanted[] = {{&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
                  {&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
                  {&gpu->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT}};
    for (size_t i = 0; i < COUNT_OF(wanted) && !result; i++)
        result = driver.device_attribute(wanted[i].value, wanted[i].attribute, handle);
    if (result) return cuda_check(result, "describing itself", error);
    gpu->architecture = 10 * major + minor;
    return check_architecture(gpu, error);
}

static void finish_opening(Gpu *gpu, int index) {
    gpu->host_cores = (int)minimum(processor_count(), MAX_THREADS);
    mutex_initialize(&gpu->memory_lock);
    mutex_initialize(&gpu->build_lock);
    mutex_initialize(&gpu->tuning_lock);
    gpu->device = (Device){.identity = {SARD_CUDA, index},
                           .allocate = gpu_allocate,
                           .free = gpu_free,
                           .copy = gpu_copy};
}

static Status open_real(int index, Gpu **opened, Error *error) {
    Gpu *gpu = &real[clamp(index, 0, MAX_GPUS - 1)];
    *opened = gpu;
    if (gpu->context && gpu->device.identity.index == index) return SARD_OK;
    Gpu found = {0};
    int handle;
    TRY(gpu_describe(index, &found, error));
    TRY(cuda_check(driver.device(&handle, index), "starting", error));
    TRY(cuda_check(driver.retain_context(&found.context, handle), "starting", error));
    *gpu = found;
    finish_opening(gpu, index);
    return SARD_OK;
}

static Status open_imagined(int architecture, Gpu **opened, Error *error) {
    Gpu *gpu = imagined;
    while (gpu < imagined + MAX_GPUS - 1 && gpu->architecture && gpu->architecture != architecture)
        gpu++;
    *opened = gpu;
    if (gpu->architecture == architecture) return SARD_OK;
    Gpu wanted = {.name = "the target",
                  .architecture = architecture,
                  .multiprocessors = TYPICAL_MULTIPROCESSORS};
    TRY(check_architecture(&wanted, error));
    if (gpu->architecture)
        return error_set(error, SARD_UNSUPPORTED, "a process can plan for %d architectures at most",
                         MAX_GPUS);
    *gpu = wanted;
    finish_opening(gpu, 0);
    return SARD_OK;
}

Status gpu_open(int index, Gpu **gpu, Error *error) {
    mutex_lock(&lock);
    Status status = open_real(index, gpu, error);
    mutex_unlock(&lock);
    return status;
}

Status gpu_imagine(int architecture, Gpu **gpu, Error *error) {
    mutex_lock(&lock);
    Status status = open_imagined(architecture, gpu, error);
    mutex_unlock(&lock);
    return status;
}

void gpu_enter(const Gpu *gpu) {
    if (gpu->context) driver.push_context(gpu->context);
}

void gpu_leave(const Gpu *gpu) {
    DriverContext popped;
    if (gpu->context) driver.pop_context(&popped);
}
