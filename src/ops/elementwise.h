// Operators that compute each element from the same position of their inputs, with broadcasting.
#pragma once

#include "ops/builder.h"

typedef enum {
    // One operand.
    FUNCTION_IDENTITY, // As an activation: none.
    FUNCTION_CAST,     // To the result's type, as elements_convert does.
    FUNCTION_ABS,
    FUNCTION_NEG,
    FUNCTION_SIGN,
    FUNCTION_CEIL,
    FUNCTION_FLOOR,
    FUNCTION_ROUND,
    FUNCTION_RECIPROCAL,
    FUNCTION_SQRT,
    FUNCTION_EXP,
    FUNCTION_EXPM1,
    FUNCTION_LOG,
    FUNCTION_LOG1P,
    FUNCTION_ERF,
    FUNCTION_SIN,
    FUNCTION_COS,
    FUNCTION_TAN,
    FUNCTION_ASIN,
    FUNCTION_ACOS,
    FUNCTION_ATAN,
    FUNCTION_SINH,
    FUNCTION_COSH,
    FUNCTION_TANH,
    FUNCTION_ASINH,
    FUNCTION_ACOSH,
    FUNCTION_ATANH,
    FUNCTION_SIGMOID,
    FUNCTION_RELU,             // NaN stays NaN, here and in CLAMP, MIN and MAX.
    FUNCTION_CLAMP,            // min(max(x, alpha), beta)
    FUNCTION_LEAKY_RELU,       // alpha
    FUNCTION_THRESHOLDED_RELU, // alpha
    FUNCTION_ELU,              // alpha
    FUNCTION_CELU,             // alpha
    FUNCTION_SELU,             // alpha, and gamma in beta
    FUNCTION_SOFTPLUS,
    FUNCTION_SOFTSIGN,
    FUNCTION_HARD_SIGMOID, // clamp(alpha * x + beta, 0, 1)
    FUNCTION_HARD_SWISH,
    FUNCTION_SWISH, // x * sigmoid(alpha * x)
    FUNCTION_MISH,
    FUNCTION_GELU,
    FUNCTION_GELU_TANH,
    FUNCTION_SWISH_SLOPE, // The derivatives of three of those, for training.
    FUNCTION_GELU_SLOPE,
    FUNCTION_GELU_TANH_SLOPE,
    FUNCTION_SHRINK,     // lambd in alpha, bias in beta
    FUNCTION_BYTE_ROUND, // To the nearest of 256 multiples of alpha, from beta * alpha up.
    FUNCTION_IS_NAN,
    FUNCTION_IS_INF, // Detects the negative if alpha is not zero, the positive if beta is not.
    FUNCTION_NOT,
    FUNCTION_BITWISE_NOT,
    // Two operands.
    FUNCTION_ADD,
    FUNCTION_SUB,
    FUNCTION_MUL,
    FUNCTION_DIV,  // An integer divisor of zero fails the run, here and in MOD and FMOD.
    FUNCTION_MOD,  // With the divisor's sign.
    FUNCTION_FMOD, // With the dividend's sign.
    FUNCTION_POW,  // The exponent may have another type.
    FUNCTION_MIN,
    FUNCTION_MAX,
    FUNCTION_PRELU,
    FUNCTION_EQUAL,
    FUNCTION_LESS,
    FUNCTION_LESS_OR_EQUAL,
    FUNCTION_GREATER,
    FUNCTION_GREATER_OR_EQUAL,
    FUNCTION_AND,
    FUNCTION_OR,
    FUNCTION_XOR,
    FUNCTION_BITWISE_AND,
    FUNCTION_BITWISE_OR,
    FUNCTION_BITWISE_XOR,
    FUNCTION_SHIFT_LEFT,
    FUNCTION_SHIFT_RIGHT,
    // Three operands.
    FUNCTION_WHERE,
    FUNCTION_COUNT
} Function;

// "Identity", "Cast", "Abs"..., then NULL. Stored files hold these names, never the numbers.
extern const char *const function_names[FUNCTION_COUNT + 1];

static inline int function_arity(Function function) {
    return 1 + (function >= FUNCTION_ADD) + (function >= FUNCTION_WHERE);
}

// A function with its parameters. It is the first member of every element-wise operator's
// attributes, and it is what a product or convolution applies as its activation.
typedef struct {
    Function function;
    float alpha, beta;
} Formula;

// The fields of a Formula named `activation` in an operator's struct.
#define ACTIVATION_FIELDS(Struct)                                                       \
    {CHOICE("activation", Struct, activation.function, function_names), .fused = true}, \
        {FIELD_NAMED("activation_alpha", Struct, activation.alpha), .fused = true}, {   \
        FIELD_NAMED("activation_beta", Struct, activation.beta), .fused = true          \
    }

// The formula of an element-wise node, which has function_arity inputs and one output; or NULL if
// the node is of another kind, or is not wholly described by its formula (a Cast to or from text,
// or one that does not saturate).
const Formula *node_formula(const Node *node);

// Applies a formula of one operand in place, for reference kernels.
void formula_apply(const Formula *formula, double *numbers, size_t count);

// The operator "Unary" (in Sard's domain) applies any one-operand Formula that keeps the type. It
// stands for those that ONNX has no operator for, such as CLAMP.

// ---- Pointwise: a chain of element-wise operators as one node ----

enum { MAX_POINTWISE_INPUTS = 8, MAX_POINTWISE_INSTRUCTIONS = 24 };

typedef struct {
    Formula formula;
    ElementType type; // Of the result.
    // Below the node's number of inputs, an input. From there on, the instructions' results.
    int operands[3];
} Instruction;

// The output is the last instruction's result, and has the shape of all inputs broadcast together.
// No string is involved.
typedef struct {
    const Instruction *instructions;
    int count;
    // The same as attributes: a name, a type, two parameters and three operands for each.
    Texts functions;
    Integers types;
    Numbers parameters;
    Integers operands;
} Pointwise;

Value *emit_pointwise(Builder *builder, Values inputs, const Instruction *instructions, int count);
