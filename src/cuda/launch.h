// The steps of a plan on the GPU: launches of Sard's kernels, and calls of NVIDIA's libraries.
#pragma once

#include "cuda/tensor_map.h"

typedef struct {
    unsigned blocks[3]; // Zero counts as one.
    unsigned threads, shared_bytes;
    unsigned resident; // How many blocks must fit a multiprocessor's registers. Zero for one.
    unsigned cluster;  // Blocks along z that work together. Zero or one for none.
} Geometry;

// A function template in src/cuda/kernels.
typedef struct {
    const char *file, *function;
    bool checks;          // Its arguments start with a FaultSite.
    const char *preamble; // Generated code that the template's arguments name, or NULL.
} DeviceCode;

// A few elements from the host, which travel behind the arguments that point to them.
typedef struct Passenger {
    size_t site; // The pointer's place in the arguments.
    const void *bytes;
    size_t size;
    int64_t offset;
    struct Passenger *next;
} Passenger;

typedef struct {
    const char *source, *name;
    DeviceFunction function; // Found when the plan first runs.
    Geometry geometry;
    bool checks;
    Passenger *passengers;
    TensorMap *maps; // They travel likewise, and the arguments start with their address.
    int map_count;
    size_t size;
} Launch;

// A graph holds a library's addresses for good, so they are part of what identifies it.
enum {
    CALL_INPUT,
    CALL_WEIGHTS,
    CALL_BIAS,
    CALL_RESIDUAL,
    CALL_OUTPUT,
    CALL_WORKSPACE,
    CALL_POINTERS
};

typedef struct LibraryCall LibraryCall;
struct LibraryCall {
    Status (*enqueue)(const LibraryCall *call, Session *session, Stream stream, Error *error);
    const void *plan; // The GPU keeps it.
    void *pointers[CALL_POINTERS];
    // Optional: what the session needs for the call, and cannot do while it captures.
    Status (*open)(Session *session, Error *error);
};

// A gate reads a flag on the GPU. One that opens stands before a body, which runs only if the flag
// is set. A loop's body ends with a gate that repeats it for as long as the flag is set.
typedef enum { GATE_NONE, GATE_IF, GATE_WHILE, GATE_REPEAT } GateKind;

typedef struct {
    GateKind kind;
    int body_steps; // A repeating gate is among them.
} Gate;

// The arguments of every step.
typedef struct {
    LibraryCall call; // If `enqueue` is set.
    Launch launch;
    Gate gate;
    const Error *failure; // Why the subgraph that this step stands for could not be bound.
    _Alignas(16) char arguments[];
} GpuStep;

// label_append for the arguments of templates: only %s, and %d or %u of what is not negative.
void cuda_spell(Label *label, const char *format, ...) PRINTF_LIKE(2);

// Adds a launch, and returns its zeroed arguments. The text gives the template's arguments.
void *cuda_launch(Binder *binder, const DeviceCode *code, Geometry geometry, size_t size,
                  const char *format, ...) PRINTF_LIKE(5);
#define CUDA_LAUNCH(binder, code, geometry, Arguments, ...) \
    ((Arguments *)cuda_launch(binder, code, geometry, sizeof(Arguments), __VA_ARGS__))

// For the newest launch: binder_link, and the same with the operand's strides.
void cuda_link(Binder *binder, void **site, const Operand *operand);
void cuda_link_strided(Binder *binder, Strided *strided, const Operand *operand);

// For the newest launch: a copy of the maps, each for the operand in the same position.
void cuda_link_maps(Binder *binder, const TensorMap *maps, const Operand *operands, int count);

// The operands are indexed by CALL_..., and have passed through cuda_settle.
void cuda_call_library(Binder *binder, const char *name, LibraryCall call, const Operand *operands);

// For a kernel that shares out any number of tasks, so many for each block, among the blocks that
// it gets. Their number changes seldom as the tasks grow, so that one graph serves many shapes.
Geometry cuda_spread(Binder *binder, int64_t tasks, int per_block, unsigned threads);

enum {
    WARP = 32,
    BLOCK_THREADS = 256,
    TILE_ALIGNMENT = 1024, // Of shared memory that tensor cores read. Kernels need that to spare.
};

static inline Geometry cuda_each(Binder *binder, int64_t count) {
    return cuda_spread(binder, count, BLOCK_THREADS, BLOCK_THREADS);
}

// The device's name for a type, "absent" for none, and NULL for one that it does not have.
const char *cuda_type_name(ElementType type);
static inline const char *type_of(const Operand *operand) {
    return cuda_type_name(operand->tensor.type);
}

static inline const char *truth(bool value) { return value ? "true" : "false"; }

static inline const CudaBackend *binder_cuda(Binder *binder) {
    return cuda_backend(binder_backend(binder));
}

// Writes a launch's arguments and passengers at the end of `parameters`, for a block at `address`.
size_t launch_parameter_size(const Launch *launch);
Status launch_write_parameters(const GpuStep *step, FaultSite site, char *address, Text *parameters,
                               Error *error);

// Where a step goes.
typedef struct {
    Stream stream;
    char *parameters;   // The step's own, on the device.
    bool overlaps;      // It may start before the step in front has finished.
    uint64_t condition; // The conditional node that a gate steers.
} Queue;

Status step_enqueue(const GpuStep *step, Session *session, Queue queue, Error *error);
