// The CPU back end.
#pragma once

#include "plan/backend.h"

typedef struct {
    int threads;
    const char *instruction_set; // The most that may be used. NULL leaves it to SARD_ISA.
    bool allows_bfloat16;        // The factors of products may be rounded to it.
} CpuOptions;

// The back end lives in the arena.
Status cpu_backend_create(Arena *arena, const CpuOptions *options, Backend **backend, Error *error);

// Makes the packed weights of a saved engine plain again, in its subgraphs too.
Status cpu_unpack(const Graph *graph, Error *error);

// The instruction sets that this machine has, best first; NULL beyond the last.
const char *cpu_instruction_set(int index);

// The one that an engine with default options uses, or NULL if SARD_ISA names none.
const char *cpu_default_instruction_set(void);
