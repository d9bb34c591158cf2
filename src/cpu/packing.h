// Weights in the layouts that the kernels read. No layout depends on the instruction set, so packed
// weights can be stored and used on another machine.
#pragma once

#include "cpu/backend.h"

// The layouts' names, which engine files hold. unpacking.c reverses each of them.
#define PACKING_PANELS "panels"
#define PACKING_TRANSPOSE "panels of the transpose"
#define PACKING_FILTERS "filter panels in " // Then the number of groups.
#define PACKING_SPREAD "tap panels in "     // Likewise.
#define PACKING_GATES "gate panels in "     // Likewise.
#define PACKING_JOINED ", joined by "       // May follow that, with a number.
#define PACKING_FLOAT16 "float16 " // Either may precede the panels of a matrix or of one group.
#define PACKING_BFLOAT16 "bfloat16 "
#define PACKING_TAPS "depthwise panels"
#define PACKING_ROWS "rows" // In plain order, after a 16-bit type.

// A weight that is being packed.
typedef struct {
    const Cpu *cpu;
    const Node *node;
    const Value *weight; // It may be transient: see datum_data.
    ElementType type;    // As the layout's name gives it.
    void *target;        // Starts as zeros.
} Filling;

typedef struct {
    const char *name; // Says all that the layout depends on, apart from the weight itself.
    size_t size;      // In bytes.
    void (*fill)(const Filling *filling);
} Packing;

// Replaces a node's input by its packed form, which nodes with the same weight share, and frees the
// plain form if nothing else uses it. An input that an engine file has packed so is only checked.
Status cpu_pack(Cpu *cpu, Graph *graph, Node *node, int input, const Packing *packing,
                Error *error);

// For a weight that an engine file has packed.
Status packing_check_size(const Value *weight, size_t expected, Error *error);

// Gives a node the plain form of an input that an engine file has packed. Other nodes keep theirs.
Status cpu_unpack_input(Graph *graph, Node *node, int input, Error *error);

// Packs a matrix into panels (see kernels.h), with all threads. It becomes the columns from
// `first_column` on, of a depth that has `panel_stride` floats in each panel. If the matrix lies in
// `source`, its pages are given back on the way.
void pack_matrix(const Cpu *cpu, const Matrix *matrix, const Datum *source, float *panels,
                 int64_t panel_stride, int64_t first_column);

// Calls `pack` from all threads for parts of a matrix, which start at multiples of PANEL. If the
// matrix lies in `source`, its pages are given back on the way.
typedef void (*PartPacker)(const void *job, const Matrix *part, int64_t first_row,
                           int64_t first_column);
void pack_in_parts(const Cpu *cpu, const Matrix *matrix, size_t element_size, const Datum *source,
                   PartPacker pack, const void *job);

// What a layout's name starts with for a type, and the name without that.
const char *packing_prefix(ElementType type);
const char *packing_without_type(const char *name, ElementType *type);

// The rows of floats that a panel of that type takes.
static inline int64_t panel_rows(ElementType type, int64_t depth) {
    return type_is_half(type) ? divide_up(depth, 2) : depth;
}

static inline size_t panels_size(int64_t depth, int64_t columns) {
    return memory_size(memory_size((size_t)depth, (size_t)round_up(columns, PANEL)), sizeof(float));
}
