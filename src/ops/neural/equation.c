// Parses and checks Einsum's equations.
#include "ops/neural/equation.h"

#include "ops/expect.h"

#include <string.h>

static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

LabelSet term_labels(const Term *term) {
    LabelSet labels = 0;
    for (int i = 0; i < term->rank; i++) labels |= LABEL_BIT(term->labels[i]);
    return labels;
}

// Reads letters and an ellipsis, which has no axes yet, up to a comma, an arrow or the end.
static Status term_parse(const char **cursor, Term *term, Error *error) {
    *term = (Term){.ellipsis = NO_ELLIPSIS};
    for (; **cursor && **cursor != ',' && !text_starts_with(*cursor, "->"); ++*cursor) {
        const char *letter = strchr(letters, **cursor);
        if (letter) {
            TRY(rank_check(term->rank + 1, error));
            term->labels[term->rank++] = (uint8_t)(letter - letters);
        } else if (text_starts_with(*cursor, "...")) {
            REQUIRE(term->ellipsis == NO_ELLIPSIS, error,
                    "a term has two ellipses, expected at most one");
            term->ellipsis = term->rank;
            *cursor += 2;
        } else {
            REQUIRE(**cursor == ' ', error, "expected a letter, a comma, '...' or '->' at '%.20s'",
                    *cursor);
        }
    }
    return SARD_OK;
}

static Status term_expand(Term *term, int width, Error *error) {
    if (term->ellipsis == NO_ELLIPSIS) return SARD_OK;
    TRY(rank_check(term->rank + width, error));
    uint8_t *place = term->labels + term->ellipsis;
    memmove(place + width, place, (size_t)(term->rank - term->ellipsis));
    for (int i = 0; i < width; i++) place[i] = (uint8_t)(LABEL_COUNT - width + i);
    term->rank += width;
    return SARD_OK;
}

// Without an arrow, the output is the ellipsis and then the letters that occur once.
static Status output_parse(const char *cursor, LabelSet seen, LabelSet repeated, Term *output,
                           Error *error) {
    if (!*cursor) {
        TRY(rank_check(__builtin_popcountll(seen & ~repeated), error));
        *output = (Term){.ellipsis = 0};
        for (int label = 0; label < LETTER_COUNT; label++)
            if (seen & ~repeated & LABEL_BIT(label))
                output->labels[output->rank++] = (uint8_t)label;
        return SARD_OK;
    }
    cursor += strlen("->");
    TRY(term_parse(&cursor, output, error));
    REQUIRE(!*cursor, error, "expected one term after the arrow");
    for (int i = 0; i < output->rank; i++) {
        REQUIRE(seen & LABEL_BIT(output->labels[i]), error,
                "the output has '%c', expected each of its letters once, and in an input too",
                letters[output->labels[i]]);
        seen &= ~LABEL_BIT(output->labels[i]);
    }
    return SARD_OK;
}

// Each label's sizes must broadcast among the operands, and be equal within one.
static Status check_sizes(const Equation *equation, Value *const *operands, int count,
                          Error *error) {
    Dim sizes[LABEL_COUNT];
    for (int label = 0; label < LABEL_COUNT; label++) sizes[label] = dim_integer(1);
    for (int i = 0; i < count; i++) {
        const Term *term = &equation->inputs[i];
        const Shape *shape = &operands[i]->shape;
        for (int axis = 0; shape->rank == term->rank && axis < term->rank; axis++) {
            int label = term->labels[axis];
            const uint8_t *first = memchr(term->labels, label, (size_t)term->rank);
            Dim before =
                first == &term->labels[axis] ? sizes[label] : shape->dims[first - term->labels];
            REQUIRE(!dim_differs(shape->dims[first - term->labels], shape->dims[axis]) &&
                        dim_broadcast(&sizes[label], shape->dims[axis]),
                    error,
                    "input %d has shape %s, but the label of its axis %d already has size %s", i,
                    shape_text(shape).text, axis, dim_text(before).text);
        }
    }
    return SARD_OK;
}

static Status expand_all(Equation *equation, Value *const *operands, int count, Error *error) {
    int widest = 0;
    for (int i = 0; i < count; i++) {
        Term *term = &equation->inputs[i];
        const Shape *shape = &operands[i]->shape;
        bool has_ellipsis = term->ellipsis != NO_ELLIPSIS;
        if (expect_rank(shape, "it", term->rank, has_ellipsis ? MAX_RANK : term->rank, error))
            return error_prefix(error, "input %d: ", i);
        if (!has_ellipsis) continue;
        int width =
            equation->open_width ? equation->open_width : (int)maximum(shape->rank - term->rank, 0);
        widest = (int)maximum(widest, width);
        TRY(term_expand(term, width, error));
    }
    return term_expand(&equation->output, widest, error);
}

Status equation_parse(String text, Value *const *operands, int count, Equation *equation,
                      Error *error) {
    if (count > MAX_OPERANDS)
        return error_set(error, SARD_UNSUPPORTED, "it has %d inputs, and Sard allows %d", count,
                         MAX_OPERANDS);
    const char *cursor = text.bytes;
    LabelSet seen = 0, repeated = 0;
    bool is_open = false;
    int longest = 0;
    for (int i = 0; i < count; i++) {
        Term *term = &equation->inputs[i];
        TRY(term_parse(&cursor, term, error));
        REQUIRE((*cursor == ',') == (i < count - 1), error, "expected %d terms, one for each input",
                count);
        cursor += *cursor == ',';
        for (int axis = 0; axis < term->rank; axis++) {
            repeated |= seen & LABEL_BIT(term->labels[axis]);
            seen |= LABEL_BIT(term->labels[axis]);
        }
        is_open |= term->ellipsis != NO_ELLIPSIS && operands[i]->shape.rank == RANK_UNKNOWN;
        longest = (int)maximum(longest, term->rank);
    }
    TRY(output_parse(cursor, seen, repeated, &equation->output, error));
    // Two axes stay free for the rows and columns of a product.
    int64_t taken = maximum(maximum(longest, __builtin_popcountll(seen)), 2);
    equation->open_width = is_open ? (int)maximum(MAX_RANK - taken - 2, 1) : 0;
    TRY(expand_all(equation, operands, count, error));
    return check_sizes(equation, operands, count, error);
}
