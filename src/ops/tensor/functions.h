// The arithmetic of the element-wise functions, for the reference kernels and symbolic propagation.
#pragma once

#include "ops/elementwise.h"

enum { FUNCTION_BLOCK = 128 }; // The most elements that function_apply takes at once.

typedef struct {
    ElementType type;
    void *data; // Dense.
} Operand;

// Whether the function is defined on operands of these types and gives a result of that type.
bool function_accepts(Function function, const ElementType *operands, ElementType result);

// Computes in the operands' wide type and rounds once. It fails on an integer division by zero.
Status function_apply(const Formula *formula, const Operand *operands, Operand result, size_t count,
                      Error *error);

// Runs valid instructions over the call's inputs, broadcast to its output.
Status instructions_run(const RunCall *call, const Instruction *instructions, int count,
                        Error *error);

// A shape function: all inputs, broadcast together.
Status shape_of_broadcast(const ShapeCall *call, Error *error);

// The reference kernel of an operator whose attributes start with a Formula.
Status formula_reference(const RunCall *call, Error *error);
