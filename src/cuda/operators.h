// The operators that run on the GPU. Each file of src/cuda/ops has a table of them.
#pragma once

#include "cuda/launch.h"

// How an operator takes part in choosing which float32 values are stored in 16 bits.
typedef enum {
    TYPES_FIXED,      // Its operands must have the model's types.
    TYPES_MIXED,      // It takes and gives floats of any width.
    TYPES_KEEP_RANGE, // The same, and its results stay in the range of its inputs.
    TYPES_PRODUCT,    // The same, and it is quickest when they have 16 bits.
} TypeRule;

typedef struct {
    Kernel kernel;
    const char *name;
    bool (*matches)(const Node *node); // For a row that serves many operators, and has no name.
    bool (*accepts)(const Node *node); // Optional. Types that the device lacks are declined anyway.
    TypeRule types;
    // Optional, and called while the node's values still have the model's types.
    void (*prepare)(Node *node, Arena *arena);
    // Optional: moves constant inputs to the device in the forms that the kernel wants.
    Status (*pack)(CudaBackend *backend, Graph *graph, Node *node, Error *error);
} GpuOperator;

#define BINDS(function) .kernel = {function}

// Each ends with a row that has no kernel.
extern const GpuOperator gpu_pointwise_operators[], gpu_movement_operators[],
    gpu_indexing_operators[], gpu_reducing_operators[], gpu_row_operators[], gpu_matmul_operators[],
    gpu_convolution_operators[], gpu_attention_operators[], gpu_image_operators[],
    gpu_quantized_operators[], gpu_control_operators[], gpu_recurrent_operators[],
    gpu_sampling_operators[], gpu_training_operators[], gpu_training_attention_operators[];

// The row that took a node, or NULL. Accepts the graph's sink.
static inline const GpuOperator *gpu_operator(const Node *node) {
    return node->backend && node->backend->device ? (const GpuOperator *)node->kernel : NULL;
}

// Whether the elements of that input decide a shape, so that only the host reads them.
bool node_input_decides(const Node *node, int index);

// ---- residuals.c ----

void residuals_fuse(Graph *graph);

// ---- precision.c ----

// Whether a product reads the value, or a view of it. Accepts NULL.
bool reaches_product(const Value *value);

// Removes each Cast between float32 and 16 bits that the kernels around it can do on their way.
void precision_absorb_casts(Graph *graph);

// Changes the type of each float32 value that is better stored as `narrow`.
void precision_narrow(Graph *graph, ElementType narrow);

// What a product of values of that type, in the model, is done in.
static inline ElementType product_type(const CudaBackend *backend, ElementType type) {
    return type == SARD_FLOAT32 ? backend->options.precision : type;
}

// ---- weights.c ----

// How a constant lies on the device: dense in an order of axes, with room for `pitch` elements
// along the last of them. The room that is left is filled with zeros, and counts as part of the
// tensor.
typedef struct {
    ElementType type;
    const int *order;
    int64_t pitch; // Zero for none.
} WeightForm;

// Whether they are the constant columns of sibling products, side by side for the one MatMul that
// has replaced those. Then they are joined while they are packed.
bool weights_are_joined(const Value *weights);

// Replaces a node's input, if it is a constant or so joined, by a value in that form. It keeps its
// own type if a number is beyond the form's range.
Status weights_pack(CudaBackend *backend, Graph *graph, Node *node, int index, WeightForm form,
                    Error *error);

// Moves the remaining constants that the GPU's nodes read, as they are.
Status weights_upload_rest(CudaBackend *backend, Graph *graph, Error *error);
