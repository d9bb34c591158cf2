// Stands in for the whole back end on a platform that can have no NVIDIA GPU.
#include "cuda/cuda.h"

const char *const way_names[WAY_COUNT + 1] = {"fastest"};

static Status refuse(Error *error) {
    return error_set(error, SARD_DEVICE_ERROR, "this build of Sard computes on the CPU alone");
}

Status cuda_backend_create(Arena *arena, const CudaOptions *options, Backend **created,
                           Error *error) {
    (void)arena, (void)options, (void)created;
    return refuse(error);
}

void cuda_adopt_cache(Backend *backend, Arena *arena, const CacheEntries *entries, bool collects) {
    (void)backend, (void)arena, (void)entries, (void)collects;
}

CacheEntries cuda_take_cache(Backend *backend) {
    (void)backend;
    return (CacheEntries){0};
}

Status cuda_device(int index, const Device **device, Error *error) {
    (void)index, (void)device;
    return refuse(error);
}

void cuda_report_counters(const Backend *backend, SardCounterReport report, void *user) {
    (void)backend, (void)report, (void)user;
}

Label cuda_libraries_used(const Backend *backend) {
    (void)backend;
    return (Label){""};
}

Label cuda_libraries_here(const char *used) {
    (void)used;
    return (Label){""};
}

bool cuda_probe(void (*report)(void *user, const SardFinding *finding), void *user) {
    if (report) report(user, &(SardFinding){"GPU back end", "not in this build", "use the CPU"});
    return false;
}
