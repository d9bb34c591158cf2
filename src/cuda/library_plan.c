#include "cuda/library_plan.h"

#include <string.h>

typedef struct {
    const CudaBackend *backend;
    const void *problem;
    size_t problem_size, plan_size;
    PlanMaker make;
    Arena scratch;
    void *plan;
} Request;

static Status find_or_make(Request *request, Error *error) {
    Gpu *gpu = request->backend->gpu;
    request->plan = map_get(&gpu->library_plans, request->problem, request->problem_size);
    if (request->plan) return SARD_OK;
    void *plan = arena_allocate(&request->scratch, 1, request->plan_size);
    memcpy(plan, request->problem, request->problem_size);
    TRY(request->make(request->backend, plan, error));
    request->plan = arena_copy(&gpu->build_arena, plan, 1, request->plan_size);
    *map_insert(&gpu->build_arena, &gpu->library_plans, request->problem, request->problem_size) =
        request->plan;
    return SARD_OK;
}

static Status serve(Request *request, Error *error) {
    Gpu *gpu = request->backend->gpu;
    Status status;
    mutex_lock(&gpu->build_lock);
    ON_GPU(gpu, status, error, find_or_make(request, error));
    mutex_unlock(&gpu->build_lock);
    return status;
}

Status library_plan(const CudaBackend *backend, const void *problem, size_t problem_size,
                    size_t plan_size, PlanMaker make, const void **plan, Error *error) {
    Request request = {backend, problem, problem_size, plan_size, .make = make};
    Status status = serve(&request, error);
    arena_free(&request.scratch);
    *plan = request.plan;
    return status;
}
