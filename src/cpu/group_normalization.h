#pragma once

#include "cpu/backend.h"

bool groups_lie_channels_last(const Tensor *input);

// For such an input. The scale and the bias are dense.
void groups_bind_channels_last(const BindCall *call, const Operand *scale, const Operand *bias);
