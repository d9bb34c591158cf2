// A context holds all that a run changes. An engine keeps its contexts, and lends one to each run.
#pragma once

#include "plan/plan.h"
#include "runtime/engine.h"

enum { PLANS_KEPT = 8, SPARES_KEPT = 512 };

// What a context has for one back end.
typedef struct {
    const Backend *backend;
    void *state;
    Datum *memory;      // Workspace and scratch, shared by all plans, since one runs at a time.
    size_t recent_need; // The most that a plan has needed since the last review.
    bool is_limited;    // By memory_limit, so it takes no room to grow into.
    size_t *reserve;    // The engine's: the least that `memory` has.
} Workshop;

// What a context has for one program. No program is entered twice at once.
typedef struct {
    Datum **slots;
    int slot_count;
    Arena scratch; // Reset after each stage.
} Frame;

typedef struct {
    Plan *plans[PLANS_KEPT]; // The most recently used first.
} PlanCache;

// A tensor that passed between stages or went to the caller, kept so that a coming run need not
// allocate it again, or fault its pages in. It can be used once nobody else has it.
typedef struct {
    Datum *datum;
    uint64_t run;
} Spare;

struct Context {
    SardEngine *engine;
    Context *next;
    atomic_bool busy;
    _Atomic uintptr_t last_thread;
    uint64_t last_used; // On the clock, as of the last review by any context.
    uint64_t runs, runs_when_reviewed;

    Arena arena;
    Arena scratch;      // Reset after each run.
    Arena step_scratch; // Reset after each step that uses it.
    Workshop host, device;
    Frame *frames;     // By program number.
    PlanCache *caches; // By segment number.
    Spare spares[SPARES_KEPT];
    int spare_count;
    SardRunOptions options; // Of the run in flight.
    bool only_queues;       // That run does not wait for the device.
};

// Sets *context as soon as there is one, and the caller returns it even after a failure. A thread
// gets the context that it had last if that is free.
Status context_borrow(SardEngine *engine, Context **context, Error *error);
void context_return(Context *context, bool failed);

// Waits for all that has been started on the context's device, if it has one.
Status context_wait(const Context *context, Error *error);

void contexts_free(SardEngine *engine);

// The plan for these entries, from the cache or newly bound.
Status context_find_plan(Context *context, const Stage *stage, Datum *const *entries,
                         Arena *scratch, Plan **plan, Error *error);

// At least that much memory on the workshop's device.
char *workshop_reserve(Workshop *workshop, size_t size);

// A tensor like this one, strides included, which are dense in some order. The caller owns it.
Datum *context_take_tensor(Context *context, const Tensor *like, const Device *device);

// Gives up a reference, and keeps the tensor as a spare if it was the last. Accepts NULL.
void context_release(Context *context, Datum *datum);

// Keeps a large result as a spare, for when the caller has freed it.
void context_watch_result(Context *context, Datum *datum);
