// What a rule is, and the helpers that rules share.
//
// A rule looks at one node and at what leads to it. It matches, checks, and only then rewrites: one
// that declines has changed nothing. It looks a bounded distance, so a sweep takes linear time.
#pragma once

#include "base/map.h"
#include "ops/elementwise.h"
#include "opt/optimize.h"

// The graph is swept once for each line of the schedule in optimize.c, which names these.
typedef enum {
    STAGE_CLEAN = 1 << 0,      // Folding and clean-up.
    STAGE_MERGE = 1 << 1,      // Clean-up that would hide a pattern from the first sweep.
    STAGE_SPELLING = 1 << 2,   // One spelling for what has several.
    STAGE_PATTERN = 1 << 3,    // Activations and normalisations from their parts.
    STAGE_ATTENTION = 1 << 4,  // Before products absorb what follows them.
    STAGE_WIDEN = 1 << 5,      // Only with widen_halves, and at every level.
    STAGE_INTEGER = 1 << 6,    // Only with integer_arithmetic: quantised operands stay so,
    STAGE_DEQUANTIZE = 1 << 7, // and the weights that are left become floats.
    STAGE_LINEAR = 1 << 8,     // Scales and biases into products and convolutions.
    STAGE_SIBLINGS = 1 << 9,
    STAGE_EPILOGUE = 1 << 10,  // Residuals and activations into the same.
    STAGE_POINTWISE = 1 << 11, // Last, and from the outputs backwards.
    STAGE_FLOAT = 1 << 12,     // With float_arithmetic, in place of STAGE_INTEGER.
} Stage;

typedef struct {
    Builder builder; // Adds nodes just before the one that the rule looks at.
    Graph *graph;
    const OptimizeOptions *options;
    Arena *scratch;                       // Reset after each rule that fires.
    Arena *lasting;                       // Lasts for the sweep, as do the tables.
    Map constants, elements, expressions; // What may be shared (sharing.c).
    Map wide_twins;                       // Of narrow values, by their numbers (widening.c).
    int64_t *growth_left;                 // How many more bytes folding may add to the model.
    Node *visited; // The sweep goes on after this node, so it comes to new nodes too.
} Rewriter;

typedef struct {
    const char *name; // NULL ends a table. Rows that share a name are switched off together.
    unsigned stages;
    const char *root; // The operator to look at. NULL means every node.
    // True if it changed the graph, which must bring the graph nearer to where no rule applies.
    bool (*apply)(Rewriter *rewriter, Node *node);
} Rule;

// Every table of rules, then NULL. At each node the rules are tried in this order.
extern const Rule *const rule_families[];

// ---- Matching (match.c). Each accepts NULL for a value or node, and then declines. ----

// The value's producer if it is that operator, and for `sole`, if the value has a single use.
Node *producer_of(const Value *value, const char *name);
Node *sole_producer_of(const Value *value, const char *name);

// The same for an element-wise function.
Node *function_of(const Value *value, Function function);
Node *sole_function_of(const Value *value, Function function);
bool node_computes(const Node *node, Function function);

// Of a node with two operands, the one that is not `operand`.
Value *other_operand(const Node *node, const Value *operand);

// Whether reading or copying a constant costs enough to avoid it.
bool constant_is_large(const Value *value);

// Whether it is large and has another use, in this graph or another, that a new form would not
// serve.
bool constant_is_shared(const Value *value);

// A constant with one element, of any rank.
bool constant_scalar(const Value *value, double *number);
bool constant_integer(const Value *value, int64_t *number);

// Whether a constant is small and every element equals the number.
bool constant_is_all(const Value *value, double number);

// Whether the node combines *operand with a constant of one element that adds no axis to it. If
// the order matters to its function, the constant is the second.
bool scalar_operand(const Node *node, Value **operand, double *number);

// Whether the value is *operand times a finite factor other than zero, by a Mul or a Div.
bool scalar_multiple(const Value *value, Value **operand, double *factor);

// Whether a fused operator, whose parameters are floats, loses nothing on this value's type.
bool value_is_fusable(const Value *value);

// Whether a constant agrees with an exact number as far as its type can.
bool nearly_equal(double constant, double exact, ElementType type);

// A dimension counted from the end, where 1 is the last. Beyond a known rank it is 1.
Dim dim_from_end(const Shape *shape, int back);

// Whether all of a shape's dimensions are 1, but for the one at `back`, which is 1 or `size`.
bool shape_varies_only_at(const Shape *shape, int back, Dim size);

// Whether the shape has a 1 that broadcasting with the other is likely to stretch.
bool shape_is_repeated_in(const Shape *shape, const Shape *other);

// An integer or flag attribute, by its name in ONNX.
int64_t node_integer(const Node *node, const char *name);

// Whether the node is a Transpose of known rank, and its permutation.
bool node_permutation(const Node *node, int *permutation);
bool node_swaps_last_axes(const Node *node);

// Whether the node only gives its input other dimensions: Reshape, Flatten, Squeeze or Unsqueeze.
bool node_reshapes(const Node *node);

// The shape of a Reshape's result as its target spells it. A zero in the target copies a dimension
// instead, so this is certain only where no size is zero.
Shape reshape_as_written(const Node *reshape);

// The data of a reduction that keeps its axes, and a bit for each of them, of which there are some.
Value *reduced_data(const Node *node, uint32_t *axes);

// A constant target with which Reshape turns `from` into `to`, also when they are empty.
bool reshape_target(const Shape *from, const Shape *to, int64_t *target);

// ---- Rewriting (rewrite.c). Those that return a bool return true, for a rule to return. ----
// Each removes the nodes and frees the constants that it leaves without a use.

// Makes every use of `old` a use of `new`, which has the same numbers.
bool rewrite_replace(Rewriter *rewriter, Value *old, Value *new);

// The same for the result of a new node, whose history then counts the nodes that went.
bool rewrite_fuse(Rewriter *rewriter, Value *old, Value *new);

// The producer, already changed to do the work of its only consumer, takes that one's place.
bool rewrite_absorb(Rewriter *rewriter, Node *producer, Node *consumer);

bool rewrite_input(Rewriter *rewriter, Node *node, int index, Value *value);

// Removes the node if nothing uses its outputs, and tells whether it did.
bool rewrite_prune(Rewriter *rewriter, Node *node);

// A copy of the node's attributes that replaces them, and may be changed.
void *rewrite_attributes(Rewriter *rewriter, Node *node);

// A new constant, with elements for the caller to fill in.
Value *emit_blank(Rewriter *rewriter, ElementType type, int rank, const int64_t *dims);

// A new constant of any numeric type.
Value *emit_numbers(Rewriter *rewriter, ElementType type, int rank, const int64_t *dims,
                    const double *numbers);

// A constant's elements in scratch memory, with a single one repeated to fill the count.
double *constant_numbers(Rewriter *rewriter, const Value *value, int64_t count);

// A copy of a node with one output, which reads another first input.
Value *emit_like(Rewriter *rewriter, const Node *node, Value *input);

Value *emit_unary(Rewriter *rewriter, Value *input, Formula formula);

// Each merges with a Transpose that leads to the input, and adds no node if none is needed.
Value *emit_transpose(Rewriter *rewriter, Value *input, const int *permutation);
Value *emit_swap_last_axes(Rewriter *rewriter, Value *input);

// A constant is transposed at once, since the rules that take it look for constants. Its rank may
// be lower than the permutation's, as in broadcasting.
Value *emit_transposed_constant(Rewriter *rewriter, const Value *constant, const int *permutation,
                                int rank);

// With a target from reshape_target.
Value *emit_reshape(Rewriter *rewriter, Value *input, const int64_t *target, int rank);

// Replaces a node whose inputs are all constants by its results, however large (fold.c). It
// declines if the node fails, which the run will then report.
bool rewrite_fold(Rewriter *rewriter, Node *node);

// Whether back ends read weights through this node of constants, which spares a copy or keeps the
// weights small.
bool is_left_for_back_ends(const Rewriter *rewriter, const Node *node);
