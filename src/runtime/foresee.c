// Binds the next plan while a device is busy with this one. In generation every step has new
// shapes, but they follow from the last: the cache is longer by as much as it was before.
#include "runtime/foresee.h"

// Whether three tensors' sizes go up in equal steps. Sets *grows if any step is not zero.
static bool is_steady(const Tensor *now, const Tensor *before, const Tensor *earlier, bool *grows) {
    if (now->data || now->rank != before->rank || now->rank != earlier->rank ||
        !tensor_is_dense(now))
        return false;
    for (int i = 0; i < now->rank; i++) {
        int64_t step = now->dims[i] - before->dims[i];
        if (step < 0 || step != before->dims[i] - earlier->dims[i]) return false;
        *grows |= step > 0;
    }
    return true;
}

static bool has_trend(const Stage *stage, Plan *const *plans) {
    bool grows = false;
    if (!plans[2] || !plans[1]->stage || !plans[2]->stage) return false;
    for (size_t i = 0; i < stage->entries.count; i++)
        if (!is_steady(&plans[0]->entries[i], &plans[1]->entries[i], &plans[2]->entries[i], &grows))
            return false;
    return grows;
}

static Status bind_next(const Foresight *foresight, Plan *const *plans, Error *error) {
    size_t count = foresight->stage->entries.count;
    Datum *data = ARENA_ARRAY(foresight->scratch, Datum, count);
    Datum **entries = ARENA_ARRAY(foresight->scratch, Datum *, count);
    for (size_t i = 0; i < count; i++) {
        Tensor next = plans[0]->entries[i];
        for (int axis = 0; axis < next.rank; axis++)
            next.dims[axis] += next.dims[axis] - plans[1]->entries[i].dims[axis];
        TRY(dims_check(next.dims, next.rank, error));
        data[i].tensor = tensor_dense(next.type, next.rank, next.dims, NULL);
        entries[i] = &data[i];
    }
    Plan *plan;
    return context_find_plan(foresight->context, foresight->stage, entries, foresight->scratch,
                             &plan, error);
}

// A failure is left for the run that really has those shapes.
static void try_next(const Foresight *foresight, Plan *const *plans) {
    Status status;
    Error error;
    GUARDED(status, &error, bind_next(foresight, plans, &error));
    (void)status;
}

void foresee(void *argument) {
    const Foresight *foresight = argument;
    Plan *const *plans = foresight->context->caches[foresight->stage->number].plans;
    if (has_trend(foresight->stage, plans)) try_next(foresight, plans);
}
