// Binding ahead, as a StepContext's `meanwhile`.
#pragma once

#include "runtime/context.h"

typedef struct {
    Context *context;
    const Stage *stage; // Whose most recent plan is running.
    Arena *scratch;
} Foresight;

// The argument is a Foresight.
void foresee(void *argument);
