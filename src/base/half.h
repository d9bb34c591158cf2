// Conversions between float and the two 16-bit floats, which whole models' weights go through.
#pragma once

#include "base/element.h"

// Gives the same bits as the way through double, many times sooner. False for other pairs of types.
bool halves_convert(ElementType from, const void *source, ElementType to, void *target,
                    size_t count);
