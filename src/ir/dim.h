// A dimension is an integer or an expression in symbols, so one shape function serves both the
// optimiser and binding.
//
// Equal dimensions are equal for every input that the model accepts. Unequal ones may still turn
// out equal, and nothing is ever assumed: two inputs that both name an axis "batch" get two
// symbols.
#pragma once

#include "base/arena.h"
#include "base/text.h"

typedef struct Expression Expression; // An interned polynomial without a constant term.
typedef struct Symbols Symbols;

typedef struct {
    int64_t number;
    const Expression *expression; // Added to the number. NULL for an integer.
} Dim;

Symbols *symbols_create(Arena *arena);

// A new symbol, which stands for a size.
Dim dim_symbol(Symbols *symbols);

// Nothing is known of it, so it equals nothing. All arithmetic on it gives the same again, as does
// an expression that grows too large. Inference makes a symbol of each that is left in a shape.
Dim dim_unknown(void);
bool dim_is_unknown(Dim dim);

// The result of integer arithmetic that overflowed or divided by zero. Inference reports it.
bool dim_is_invalid(Dim dim);

static inline Dim dim_integer(int64_t number) { return (Dim){number, NULL}; }
static inline bool dim_is_integer(Dim dim) { return !dim.expression; }
static inline bool dim_is(Dim dim, int64_t number) {
    return !dim.expression && dim.number == number;
}

// Each of these is true only if it is proven.
bool dim_equal(Dim a, Dim b);
bool dim_differs(Dim a, Dim b);
bool dim_at_most(Dim a, Dim b);

Dim dim_add(Dim a, Dim b);
Dim dim_subtract(Dim a, Dim b);
Dim dim_multiply(Dim a, Dim b);
Dim dim_divide(Dim a, Dim b);    // Rounds down. The divisor is positive.
Dim dim_divide_up(Dim a, Dim b); // Rounds up.
Dim dim_minimum(Dim a, Dim b);
Dim dim_maximum(Dim a, Dim b);

// Combines *dim with another that must be equal to it, or that it must broadcast with. False on a
// proven mismatch; an undecided one is found at binding.
bool dim_unify(Dim *dim, Dim other);
bool dim_broadcast(Dim *dim, Dim other);

// "7", or "?" for anything but an integer.
Label dim_text(Dim dim);
