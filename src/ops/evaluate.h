// Running one node by its reference kernel.
#pragma once

#include "ops/operator.h"

// Runs a plain or view node on dense tensors whose shapes have been resolved, widening them if the
// operator asks for that.
Status node_run_reference(const RunCall *call, Error *error);

// Runs any node on data: resolves its shapes, creates its outputs and computes them. The outputs
// that the node has are held by call->scratch, and own their strings. run_subgraph may be NULL if
// the node has no subgraph.
Status node_evaluate(const DynamicCall *call, Error *error);

// For a dynamic kernel that wants arithmetic in the wide types, as OPERATOR_WIDENS gives the
// others.
Tensor tensor_widen(const Tensor *tensor, Arena *scratch);

// One output of a view node, from a first input with any strides. False if no strides express it.
// One view, zero at first, must go through all the outputs that have elements, in order.
bool node_view(const RunCall *call, int output, View *view);

bool tensors_have_elements(const Tensor *tensors, int count);
