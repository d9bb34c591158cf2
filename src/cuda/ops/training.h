// What the operators for training share.
#pragma once

#include "cuda/ops/matrices.h"
#include "ops/training.h"

// For the newest launch. The seed may be absent if nothing is dropped.
void cuda_link_dropout(Binder *binder, Dropout *dropout, const Dropping *dropping,
                       const Operand *seed);

// The same for the deferred result of a DropoutMask.
void cuda_link_inline_mask(Binder *binder, InlineMask *mask, const Operand *operand);

// The kernels compute in float32.
bool cuda_has_no_doubles(const Node *node);
