// What the CPU back end's operators share.
#pragma once

#include "base/map.h"
#include "base/pool.h"
#include "cpu/kernels.h"
#include "plan/backend.h"

typedef struct {
    Backend backend; // First, so that its address is the whole's.
    const Kernels *kernels;
    bool allows_bfloat16;
    const GemmKernels *pair_kernels; // If it does, and the processor multiplies pairs of them.
    int64_t level2_floats;           // What one core's second-level cache holds.

    // For packing weights.
    Arena *arena;
    Datum *slab;
    size_t slab_used;
    Map packed;
    uint64_t packed_inputs; // Of the node that is being prepared: a bit for each.
} Cpu;

static inline const Cpu *cpu_of(const BindCall *call) { return (const Cpu *)call->backend; }

// One operator's tuned kernel. A file of them defines `const CpuOperator cpu_NAME[]`, ending with
// {0}, and has a line in cpu/families.h. The first row that accepts a node takes it.
typedef struct {
    const char *name; // "*" for any operator, which leaves it all to `accepts`.
    bool (*accepts)(const Node *node);
    // Optional: packs weights, or sets node->prepared.
    Status (*prepare)(Cpu *cpu, Graph *graph, Node *node, Error *error);
    Kernel kernel;
} CpuOperator;

// An `accepts` for a node whose first output is float and whose others are left out.
bool cpu_accepts_floats(const Node *node);

// An `accepts` for a node that only moves elements, of any type but strings.
bool cpu_accepts_elements(const Node *node);

// An `accepts` for an operator whose every node has a kernel.
bool cpu_accepts_all(const Node *node);

// Whether it is float, or a whole number that can be cast to one and back.
static inline bool type_fits_float(ElementType type) {
    const ElementInfo *info = &element_infos[type];
    return type == SARD_FLOAT32 ||
           (info->wide == SARD_INT64 && info->bits >= 8 && info->bits <= 16);
}

// The kernels for the best instruction set of this machine, up to a limit that may be NULL.
Status kernels_select(const char *limit, const Kernels **kernels, Error *error);

// The product of pairs of bfloat16 that goes with those kernels, or NULL.
const GemmKernels *kernels_for_pairs(const Kernels *kernels);

// ---- Threads ----

static inline char *step_scratch(const StepContext *context, int thread) {
    return context->scratch + (size_t)thread * context->scratch_stride;
}

// What a task has at hand.
typedef struct {
    int64_t first, end; // Its items.
    char *scratch;      // Its thread's.
} Share;

// Splits `count` items, each costing about as much as `cost` additions, into shares that are worth
// a thread's while, and runs them.
void cpu_parallel(const StepContext *context, int64_t count, int64_t cost,
                  void (*work)(const void *arguments, Share share), const void *arguments);

// Threads that divide a product's rows keep their activations in their own caches from step to
// step, and each reads all the weights. That pays once each has enough rows to hide the reading.
static inline bool threads_divide_columns(int64_t rows, int64_t columns, int threads) {
    enum { ROWS_FOR_A_THREAD = 48 };
    return columns >= rows && rows < (int64_t)ROWS_FOR_A_THREAD * threads;
}

// Where one of a product's blocks of rows starts. The threads get equal shares of the rows, and
// each share is cut between tiles.
static inline int64_t block_start(int64_t block, int64_t blocks, int64_t rows, int64_t tile,
                                  int threads) {
    int64_t shares = blocks % threads == 0 ? threads : 1, in_share = blocks / shares,
            share = block / in_share;
    int64_t first = share * rows / shares, end = (share + 1) * rows / shares;
    return first + block % in_share * divide_up(end - first, tile) / in_share * tile;
}

// ---- Layout ----

// An order of axes, from the slowest in memory to the fastest.
typedef struct {
    int axes[MAX_RANK];
} Order;

Order order_channels_last(int rank);

// Whether a value goes straight to an output of the graph, which wants it in plain order.
static inline bool cpu_is_result(const Value *value) {
    return value->uses && !value->uses->node->entry;
}

// The tensor's own order, but with the axes in a bit set moved to the end, ascending.
Order order_with_last(const Tensor *tensor, uint32_t last_axes);

// Arranges an operand as a matrix: the order's last `dense_axes` axes are a dense row, and the
// others step evenly, by *stride, from row to row. It is copied only if it is not so already.
Operand arrange_rows(Binder *binder, const Operand *operand, const Order *order, int dense_axes,
                     int64_t *stride);

// The same for one axis that must be dense, with any strides in the others.
Operand arrange_dense_axis(Binder *binder, const Operand *operand, int axis);

// Gives memory to what is left of the input without some axes, in the order of those that remain.
void allocate_reduced(Binder *binder, Operand *output, const Tensor *input, uint32_t axes,
                      const Order *order);

// The part of an operand from `first` on, `size` long, along one axis.
Operand operand_slice(const Operand *operand, int axis, int64_t first, int64_t size);

// Copies elements that lie `stride` apart, or one that repeats, to dense memory.
void line_copy(const void *source, int64_t stride, void *target, int64_t count, int64_t size);

// ---- Steps that other operators build on ----

void cpu_bind_copy(Binder *binder, const Operand *source, const Operand *target);

// Fills a dense operand with one element, or with zeros if that is absent or NULL.
void cpu_bind_fill(Binder *binder, const Operand *element, const Operand *target);

// Gives the output memory, and computes a chain of instructions into it.
void cpu_bind_pointwise(Binder *binder, const Instruction *instructions, int count,
                        const Operand *inputs, int input_count, Operand *output);

// The operand itself if it has that type, or else a cast of it. It has elements.
Operand cpu_bind_cast(Binder *binder, const Operand *operand, ElementType type);
