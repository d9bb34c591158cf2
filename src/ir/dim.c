#include "ir/dim.h"

#include "base/map.h"
#include "base/tensor.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_TERMS = 8, MAX_FACTORS = 4, MAX_OPERANDS = 6 };

// What a polynomial cannot express becomes an atom: a symbol, or an operation on dimensions.
typedef enum { SYMBOL, QUOTIENT, MINIMUM, MAXIMUM, BROADCAST } AtomKind;

typedef struct {
    int64_t kind;
    int64_t operand_count;
    Dim operands[MAX_OPERANDS];
} Operation;

typedef struct {
    Operation operation;
    size_t number; // Orders the atoms.
    bool may_be_negative;
} Atom;

typedef struct {
    int64_t coefficient;
    const Atom *factors[MAX_FACTORS]; // In order, then NULLs.
} Term;

struct Expression {
    Symbols *symbols;
    int count;
    Term terms[]; // In order of their factors.
};

struct Symbols {
    Arena *arena;
    Map expressions, atoms;
    size_t atom_count;
};

// A polynomial being put together.
typedef struct {
    Symbols *symbols;
    int64_t number;
    int count;
    bool too_large;
    Term terms[MAX_TERMS];
} Sum;

static const Expression unknown, invalid;

Symbols *symbols_create(Arena *arena) {
    Symbols *symbols = ARENA_NEW(arena, Symbols);
    symbols->arena = arena;
    return symbols;
}

Dim dim_unknown(void) { return (Dim){0, &unknown}; }
static Dim dim_invalid(void) { return (Dim){0, &invalid}; }
bool dim_is_unknown(Dim dim) { return dim.expression == &unknown; }
bool dim_is_invalid(Dim dim) { return dim.expression == &invalid; }

static bool is_opaque(Dim dim) { return dim_is_unknown(dim) || dim_is_invalid(dim); }

static Dim opaque_result(Dim a, Dim b) {
    return dim_is_invalid(a) || dim_is_invalid(b) ? dim_invalid() : dim_unknown();
}

static Symbols *symbols_of(Dim a, Dim b) {
    return a.expression ? a.expression->symbols : b.expression->symbols;
}

static int term_count(Dim dim) { return dim.expression ? dim.expression->count : 0; }

// Term -1 is the constant.
static Term term_at(Dim dim, int index) {
    return index < 0 ? (Term){.coefficient = dim.number} : dim.expression->terms[index];
}

static size_t atom_rank(const Atom *atom) { return atom ? atom->number : SIZE_MAX; }

static int compare_factors(const Term *a, const Term *b) {
    for (int i = 0; i < MAX_FACTORS; i++)
        if (a->factors[i] != b->factors[i])
            return atom_rank(a->factors[i]) < atom_rank(b->factors[i]) ? -1 : 1;
    return 0;
}

static void sum_add(Sum *sum, Term term) {
    if (!term.factors[0]) {
        sum->too_large |= __builtin_add_overflow(sum->number, term.coefficient, &sum->number);
        return;
    }
    int at = 0;
    while (at < sum->count && compare_factors(&sum->terms[at], &term) < 0) at++;
    Term *place = &sum->terms[at];
    if (at < sum->count && compare_factors(place, &term) == 0) {
        sum->too_large |=
            __builtin_add_overflow(place->coefficient, term.coefficient, &place->coefficient);
    } else if (sum->count == MAX_TERMS) {
        sum->too_large = true;
    } else {
        memmove(place + 1, place, (size_t)(sum->count++ - at) * sizeof(Term));
        *place = term;
    }
}

static Dim sum_finish(Sum *sum) {
    if (sum->too_large) return dim_unknown();
    int count = 0;
    for (int i = 0; i < sum->count; i++)
        if (sum->terms[i].coefficient) sum->terms[count++] = sum->terms[i];
    if (count == 0) return dim_integer(sum->number);

    Symbols *symbols = sum->symbols;
    size_t size = (size_t)count * sizeof(Term);
    void **slot = map_insert(symbols->arena, &symbols->expressions, sum->terms, size);
    if (!*slot) {
        Expression *expression = arena_allocate(symbols->arena, 1, sizeof(Expression) + size);
        expression->symbols = symbols;
        expression->count = count;
        memcpy(expression->terms, sum->terms, size);
        *slot = expression;
    }
    return (Dim){sum->number, *slot};
}

static Dim dim_from_atom(Symbols *symbols, const Operation *operation, bool may_be_negative) {
    Atom *atom = map_get(&symbols->atoms, operation, sizeof *operation);
    if (!atom) {
        atom = ARENA_NEW(symbols->arena, Atom);
        *atom = (Atom){*operation, symbols->atom_count++, may_be_negative};
        if (operation->kind != SYMBOL)
            *map_insert(symbols->arena, &symbols->atoms, operation, sizeof *operation) = atom;
    }
    Sum sum = {.symbols = symbols};
    sum_add(&sum, (Term){1, {atom}});
    return sum_finish(&sum);
}

Dim dim_symbol(Symbols *symbols) {
    return dim_from_atom(symbols, &(Operation){.kind = SYMBOL}, false);
}

// The atom that the dimension consists of, if it is nothing more.
static const Atom *sole_atom(Dim dim) {
    if (dim.number != 0 || term_count(dim) != 1) return NULL;
    const Term *term = &dim.expression->terms[0];
    return term->coefficient == 1 && !term->factors[1] ? term->factors[0] : NULL;
}

static bool is_natural(Dim dim) {
    if (is_opaque(dim)) return false;
    for (int i = -1; i < term_count(dim); i++) {
        Term term = term_at(dim, i);
        if (term.coefficient < 0) return false;
        for (int j = 0; j < MAX_FACTORS && term.factors[j]; j++)
            if (term.factors[j]->may_be_negative) return false;
    }
    return true;
}

bool dim_equal(Dim a, Dim b) {
    return a.number == b.number && a.expression == b.expression && !is_opaque(a);
}

bool dim_at_most(Dim a, Dim b) {
    if (is_opaque(a) || is_opaque(b)) return false;
    if (a.expression == b.expression) return a.number <= b.number;
    // Models write "to the end" as a huge number, which no size reaches.
    if (dim_is_integer(b) && b.number >= 16 * MAX_ELEMENTS && a.number <= 0 &&
        sole_atom((Dim){0, a.expression}))
        return true;
    return is_natural(dim_subtract(b, a));
}

bool dim_differs(Dim a, Dim b) {
    if (is_opaque(a) || is_opaque(b)) return false;
    if (a.expression == b.expression) return a.number != b.number;
    Dim one = dim_integer(1);
    return dim_at_most(dim_add(a, one), b) || dim_at_most(dim_add(b, one), a);
}

Dim dim_add(Dim a, Dim b) {
    int64_t number;
    if (dim_is_integer(a) && dim_is_integer(b))
        return __builtin_add_overflow(a.number, b.number, &number) ? dim_invalid()
                                                                   : dim_integer(number);
    if (is_opaque(a) || is_opaque(b)) return opaque_result(a, b);
    Sum sum = {.symbols = symbols_of(a, b)};
    for (int i = -1; i < term_count(a); i++) sum_add(&sum, term_at(a, i));
    for (int i = -1; i < term_count(b); i++) sum_add(&sum, term_at(b, i));
    return sum_finish(&sum);
}

Dim dim_subtract(Dim a, Dim b) { return dim_add(a, dim_multiply(b, dim_integer(-1))); }

static bool multiply_terms(Term a, Term b, Term *product) {
    *product = (Term){0};
    int i = 0, j = 0;
    for (int at = 0; at < MAX_FACTORS; at++)
        product->factors[at] =
            atom_rank(a.factors[i]) <= atom_rank(b.factors[j]) ? a.factors[i++] : b.factors[j++];
    bool all_fit = (i == MAX_FACTORS || !a.factors[i]) && (j == MAX_FACTORS || !b.factors[j]);
    return !__builtin_mul_overflow(a.coefficient, b.coefficient, &product->coefficient) && all_fit;
}

Dim dim_multiply(Dim a, Dim b) {
    int64_t number;
    if (dim_is_integer(a) && dim_is_integer(b))
        return __builtin_mul_overflow(a.number, b.number, &number) ? dim_invalid()
                                                                   : dim_integer(number);
    if (is_opaque(a) || is_opaque(b)) return opaque_result(a, b);
    Sum sum = {.symbols = symbols_of(a, b)};
    for (int i = -1; i < term_count(a); i++)
        for (int j = -1; j < term_count(b); j++) {
            Term product;
            if (!multiply_terms(term_at(a, i), term_at(b, j), &product)) return dim_unknown();
            if (product.coefficient) sum_add(&sum, product);
        }
    return sum_finish(&sum);
}

// Divides one term by another, if that leaves no remainder.
static bool divide_term(Term *term, Term divisor) {
    if (divisor.coefficient <= 0 || term->coefficient % divisor.coefficient != 0) return false;
    Term quotient = {.coefficient = term->coefficient / divisor.coefficient};
    int kept = 0, cancelled = 0;
    for (int i = 0; i < MAX_FACTORS && term->factors[i]; i++)
        if (term->factors[i] == divisor.factors[cancelled]) cancelled++;
        else quotient.factors[kept++] = term->factors[i];
    *term = quotient;
    return cancelled == MAX_FACTORS || !divisor.factors[cancelled];
}

static bool divide_exactly(Dim a, Dim b, Dim *quotient) {
    if (!dim_is_integer(b) && (b.number != 0 || a.number != 0 || term_count(b) != 1)) return false;
    // With an integer divisor, only the constant may leave a remainder.
    Sum sum = {.symbols = symbols_of(a, b)};
    if (dim_is_integer(b)) sum.number = divide_down(a.number, b.number);
    for (int i = 0; i < term_count(a); i++) {
        Term term = term_at(a, i);
        if (!divide_term(&term, term_at(b, term_count(b) - 1))) return false;
        sum_add(&sum, term);
    }
    *quotient = sum_finish(&sum);
    return true;
}

static Dim binary_atom(AtomKind kind, Dim a, Dim b, bool may_be_negative) {
    return dim_from_atom(symbols_of(a, b), &(Operation){kind, 2, {a, b}}, may_be_negative);
}

Dim dim_divide(Dim a, Dim b) {
    if (dim_is_integer(b) && b.number <= 0) return dim_invalid();
    if (dim_is_integer(a) && dim_is_integer(b)) return dim_integer(divide_down(a.number, b.number));
    if (is_opaque(a) || is_opaque(b)) return opaque_result(a, b);
    if (dim_equal(a, b)) return dim_integer(1);
    Dim quotient;
    return divide_exactly(a, b, &quotient) ? quotient : binary_atom(QUOTIENT, a, b, !is_natural(a));
}

Dim dim_divide_up(Dim a, Dim b) { return dim_divide(dim_add(a, dim_add(b, dim_integer(-1))), b); }

Dim dim_minimum(Dim a, Dim b) {
    if (is_opaque(a) || is_opaque(b)) return opaque_result(a, b);
    if (dim_at_most(a, b)) return a;
    if (dim_at_most(b, a)) return b;
    return binary_atom(MINIMUM, a, b, !is_natural(a) || !is_natural(b));
}

Dim dim_maximum(Dim a, Dim b) {
    if (is_opaque(a) || is_opaque(b)) return opaque_result(a, b);
    if (dim_at_most(a, b)) return b;
    if (dim_at_most(b, a)) return a;
    return binary_atom(MAXIMUM, a, b, !is_natural(a) && !is_natural(b));
}

bool dim_unify(Dim *dim, Dim other) {
    if (dim_differs(*dim, other)) return false;
    if (dim_is_integer(other) || dim_is_unknown(*dim)) *dim = other;
    return true;
}

// Adds to a set kept in order, so that broadcasting the same sizes again changes nothing.
static bool add_member(Operation *set, Dim dim) {
    const Atom *atom = sole_atom(dim);
    bool is_set = atom && atom->operation.kind == BROADCAST;
    const Dim *members = is_set ? atom->operation.operands : &dim;
    for (int64_t i = 0; i < (is_set ? atom->operation.operand_count : 1); i++) {
        int64_t at = 0;
        while (at < set->operand_count && memcmp(&set->operands[at], &members[i], sizeof(Dim)) < 0)
            at++;
        if (at < set->operand_count && dim_equal(set->operands[at], members[i])) continue;
        if (set->operand_count == MAX_OPERANDS) return false;
        Dim *place = &set->operands[at];
        memmove(place + 1, place, (size_t)(set->operand_count++ - at) * sizeof(Dim));
        *place = members[i];
    }
    return true;
}

bool dim_broadcast(Dim *dim, Dim other) {
    if (dim_is(other, 1) || dim_equal(*dim, other)) return true;
    if (dim_is_integer(*dim) && dim->number != 1) return !dim_is_integer(other);
    Operation set = {.kind = BROADCAST};
    if (dim_is(*dim, 1) || dim_is_integer(other)) *dim = other;
    else if (is_opaque(*dim) || is_opaque(other)) *dim = opaque_result(*dim, other);
    else if (add_member(&set, *dim) && add_member(&set, other))
        *dim = dim_from_atom(symbols_of(*dim, other), &set, false);
    else *dim = dim_unknown();
    return true;
}

Label dim_text(Dim dim) {
    Label label = {""};
    if (dim_is_integer(dim)) label_append(&label, "%" PRId64, dim.number);
    else label_append(&label, "?");
    return label;
}
