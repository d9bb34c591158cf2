// Finds an operator's row by its name.
#include "ops/operator.h"

#define FAMILY(name) extern const Operator name##_operators[];
#include "ops/families.h"
#undef FAMILY

const Operator *const operator_families[] = {
#define FAMILY(name) name##_operators,
#include "ops/families.h"
#undef FAMILY
    NULL};

typedef struct {
    const Operator *const *family;
    const Operator *row;
} Cursor;

// Moves on to the next row of that name.
static const Operator *next_named(Cursor *cursor, const char *name) {
    for (; *cursor->family; cursor->family++, cursor->row = NULL) {
        const Operator *row = cursor->row ? cursor->row + 1 : *cursor->family;
        for (; row->name; row++)
            if (row->name[0] == name[0] && text_equal(row->name, name)) return cursor->row = row;
    }
    return NULL;
}

static const char *domain_of(const Operator *row) { return row->domain ? row->domain : ""; }

static int last_opset(const Operator *row) {
    return row->opsets[1] ? row->opsets[1] : OPSET_LATEST;
}

static int64_t preference(const Operator *row) {
    int64_t domain = text_equal(domain_of(row), DOMAIN_SARD) ? 2 : !row->domain;
    return domain << 32 | last_opset(row);
}

const Operator *operator_newest(const char *name) {
    const Operator *best = NULL;
    Cursor cursor = {operator_families, NULL};
    while (next_named(&cursor, name))
        if (!best || preference(cursor.row) > preference(best)) best = cursor.row;
    return best;
}

const Operator *operator_find(const char *domain, const char *name, int64_t opset) {
    if (text_equal(domain, DOMAIN_SARD)) return operator_newest(name);
    Cursor cursor = {operator_families, NULL};
    while (next_named(&cursor, name)) {
        const Operator *row = cursor.row;
        if (text_equal(domain_of(row), domain) && opset >= row->opsets[0] &&
            opset <= last_opset(row))
            return row;
    }
    return NULL;
}

bool node_is(const Node *node, const char *name) {
    return node && node->entry && text_equal(node->entry->name, name) &&
           !(node->entry->flags & OPERATOR_CUSTOM);
}
