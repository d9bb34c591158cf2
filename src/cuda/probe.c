// What `sard doctor` says about the GPU, and a saved engine about the libraries.
#include "cuda/blas.h"
#include "cuda/compiler.h"
#include "cuda/dnn.h"

#include <string.h>

static const char *const titles[LIBRARY_COUNT] = {"cuBLASLt", "cuDNN"};

Label cuda_library_text(ProductLibrary library) {
    Label text = {""};
    Error error;
    label_append(&text, "%s ", titles[library]);
    if ((library == LIBRARY_BLAS ? blas_version : dnn_version)(&text, &error))
        label_append(&text, "missing");
    return text;
}

static void list_library(Label *list, ProductLibrary library) {
    label_append(list, "%s%s", *list->text ? ", " : "", cuda_library_text(library).text);
}

Label cuda_libraries_used(const Backend *backend) {
    Label list = {""};
    for (ProductLibrary library = 0; library < LIBRARY_COUNT; library++)
        if (cuda_backend(backend)->tuning->relies_on[library]) list_library(&list, library);
    return list;
}

Label cuda_libraries_here(const char *used) {
    Label list = {""};
    for (ProductLibrary library = 0; library < LIBRARY_COUNT; library++)
        if (strstr(used, titles[library])) list_library(&list, library);
    return list;
}

static Status driver_version(Label *text, Error *error) {
    TRY(cuda_library_load(&cuda_driver_library, error));
    int version = 0;
    TRY(cuda_check(driver.version(&version), "starting", error));
    label_append(text, "CUDA %d.%d", version / 1000, version % 1000 / 10);
    return SARD_OK;
}

static Status first_gpu(Label *text, Error *error) {
    Gpu gpu;
    if (!cuda_driver_library.loaded)
        return error_set(error, SARD_DEVICE_ERROR, "no GPU can be seen without the driver");
    TRY(gpu_describe(0, &gpu, error));
    label_append(text, "%s (sm_%d)", gpu.name, gpu.architecture);
    return SARD_OK;
}

bool cuda_probe(void (*report)(void *user, const SardFinding *finding), void *user) {
    static const struct {
        const char *name;
        Status (*describe)(Label *text, Error *error);
        bool essential; // Without cuBLASLt or cuDNN only the models that need them fail.
    } parts[] = {{"CUDA driver", driver_version, true},
                 {"GPU", first_gpu, true},
                 {"NVRTC", cuda_compiler_version, true},
                 {"cuBLASLt", blas_version, false},
                 {"cuDNN", dnn_version, false}};
    bool usable = true;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (!report && (!usable || !parts[i].essential)) break;
        Label text = {""};
        Error error;
        bool found = parts[i].describe(&text, &error) == SARD_OK;
        usable &= found || !parts[i].essential;
        SardFinding finding = {parts[i].name, found ? text.text : "missing",
                               found ? NULL : error.message};
        if (report) report(user, &finding);
    }
    return usable;
}
