// What a back end implements, and what it may ask of the planner.
//
// Layout is strides. A kernel takes its inputs with whatever strides they have, or asks for another
// arrangement, and it chooses the order of its outputs in memory. So an image stays channels-last
// from one convolution to the next, and reshapes, transposes and slices cost nothing.
#pragma once

#include "ops/operator.h"

typedef struct Binder Binder;
typedef struct Region Region; // A stretch of memory that has no address yet.
typedef struct Plan Plan;
typedef struct Program Program;
typedef struct BindCall BindCall;

// A tensor while a plan is being bound.
typedef struct {
    Tensor tensor; // `data` is set if the elements are known already. It is then on the host.
    Region *region;
    int64_t offset; // In elements, from the region's start.
    // Set, in place of a region, for the result of a deferrable node. Its consumer either computes
    // it within a step of its own, so that it never reaches memory, or calls binder_realize. Before
    // that it may offer the call's output some memory, which the node's kernel is free to ignore.
    const BindCall *deferred;
} Operand;

struct BindCall {
    Binder *binder;
    const Backend *backend;
    const Node *node;
    const void *attributes;
    const Operand *inputs; // See tensor_is_present.
    Operand *outputs;      // With type and dimensions. At least one has elements.
    int input_count, output_count;
    Program *const *subprograms; // Of the node's subgraphs.
};

// What a step has at hand when it runs.
typedef struct {
    void *state;   // The back end's, for this context.
    int threads;   // How many it may use.
    char *scratch; // As much as binder_need_scratch asked for, for each thread.
    size_t scratch_stride;
    Arena *arena; // For reference kernels. Reset after each of them.

    const volatile int *cancel; // The run's, or NULL.
    ptrdiff_t *jump; // Where steps are called in turn, how many to pass over, or go back.

    // Work for the host, which `execute` may call while it waits for a device.
    void (*meanwhile)(void *argument);
    void *meanwhile_argument;
    bool only_queues; // `execute` returns without waiting for the device.
} StepContext;

typedef Status (*StepFunction)(const void *arguments, const StepContext *context, Error *error);

struct Kernel {
    // Adds the steps that compute a node, and gives each of its outputs memory. It runs for every
    // new set of shapes, so it must be quick, and it cannot decline.
    //
    // A node with subgraphs works out its outputs' dimensions too. Its `prepared` is a bool for
    // each input, which tells whether that one's elements decide a shape.
    Status (*bind)(const BindCall *call, Error *error);
};

struct Backend {
    const Device *device; // NULL for the host.
    int threads;
    bool asynchronous;    // A run may ask it only to queue its work.
    bool captures;        // It records each plan as a graph, and replays that.
    const char *hardware; // As a saved engine records it: "avx512", "sm_90". May be NULL.

    // Takes the nodes that it has kernels for and that no other back end has taken, by setting
    // their `backend` and `kernel`. It may rewrite the graph, and packs the weights. It is called
    // once for the main graph and once for each subgraph.
    Status (*compile)(Backend *backend, Graph *graph, Error *error);

    // Adds a step that copies between two operands of one type and shape, whatever their strides.
    void (*bind_copy)(Binder *binder, const Operand *source, const Operand *target);

    // The rest are optional. The first two create and free the state of one context.
    Status (*open)(const Backend *backend, void **state, Error *error);
    void (*close)(void *state);

    // Sees each plan once it is bound, before it first runs.
    Status (*prepare)(const Backend *backend, Plan *plan, Arena *scratch, Error *error);

    // Runs a plan whose addresses are all set, in place of calling each step in turn.
    Status (*execute)(Plan *plan, const StepContext *context, Error *error);

    // A device needs these two. One starts a copy from the host that later plans will wait for, and
    // is done with the source when it returns. The other waits for all that has been started.
    Status (*upload)(void *state, const void *source, void *target, size_t size, Error *error);
    Status (*wait)(void *state, Error *error);
};

// On a device every region starts at a multiple of this many bytes, entries and exits too.
enum { DEVICE_ALIGNMENT = 16 };

// Gives an output memory of its own, dense in an order of axes (see tensor_set_order).
void binder_allocate(Binder *binder, Operand *operand, const int *order);

// Memory for the steps of one node to pass something between them.
Operand binder_temporary(Binder *binder, ElementType type, int rank, const int64_t *dims);

// The operand itself if it is dense in that order, or else a copy that is. This may add a step.
Operand binder_arrange(Binder *binder, const Operand *operand, const int *order);

// What has been made of an operand for a purpose, such as "padded". It is absent until the first to
// ask sets it, and the later nodes of the same graph share it.
Operand *binder_derived(Binder *binder, const Operand *source, const char *purpose);

// Has a deferred operand's own kernel compute it after all. Any other operand is left as it is.
Status binder_realize(Binder *binder, Operand *operand, Error *error);

// Adds the steps of one of the node's subgraphs, which is a single segment of this back end.
Status binder_inline(const BindCall *call, int subgraph, const Operand *inputs, Operand *outputs,
                     Error *error);

// Says that the steps from `first` to the newest may run again, so what they are given must last.
void binder_repeat(Binder *binder, size_t first);

size_t binder_step_count(const Binder *binder);

// Adds a step, and returns its zeroed arguments for the kernel to fill in.
void *binder_add_step(Binder *binder, const char *kernel, StepFunction function, size_t size);
#define BINDER_STEP(binder, kernel, function, Arguments) \
    ((Arguments *)binder_add_step(binder, kernel, function, sizeof(Arguments)))

void *binder_newest_arguments(Binder *binder);

// Says that the newest step uses the operand, and has the pointer at `site` set to its first
// element before the step runs. An absent operand leaves the pointer NULL.
void binder_link(Binder *binder, void *site, const Operand *operand);

// For the newest step: the scratch bytes that each thread needs, and its count of operations.
void binder_need_scratch(Binder *binder, size_t size);
void binder_count_operations(Binder *binder, double operations);

// An operand for a dense host tensor whose elements last as long as the plan.
Operand binder_known(Binder *binder, const Tensor *tensor);

const Backend *binder_backend(const Binder *binder);

// Memory that lasts as long as the plan.
Arena *binder_arena(Binder *binder);

// Binds the node to its reference kernel, for a host kernel that meets a case it does not cover. No
// input may have lost its plain form to packing.
Status binder_use_reference(const BindCall *call, Error *error);
