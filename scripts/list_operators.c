// Prints the operator table as one JSON object a line, for scripts/document_operators.py.
#include "ops/operator.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static void print_types(TypeSet types) {
    const char *separator = "";
    for (int type = 1; type < ELEMENT_TYPE_COUNT; type++) {
        if (!type_in(type, types)) continue;
        printf("%s\"%s\"", separator, element_name(type));
        separator = ", ";
    }
}

// Prints null where the default is not a plain number or choice.
static void print_default(const Operator *row, const Field *field) {
    const void *member = row->defaults ? (const char *)row->defaults + field->offset : NULL;
    AttributeKind kind = member ? field->kind : ATTRIBUTE_IGNORED;
    if (kind == ATTRIBUTE_INTEGER && *(const int64_t *)member != INTEGER_ABSENT)
        printf("%" PRId64, *(const int64_t *)member);
    else if (kind == ATTRIBUTE_NUMBER && isfinite(*(const float *)member))
        printf("%.9g", *(const float *)member);
    else if (kind == ATTRIBUTE_FLAG) printf("%d", *(const bool *)member);
    else if (kind == ATTRIBUTE_ELEMENT) printf("%d", *(const ElementType *)member);
    else if (kind == ATTRIBUTE_CHOICE) printf("\"%s\"", field->choices[*(const int *)member]);
    else printf("null");
}

static void print_fields(const Operator *row) {
    const char *separator = "";
    for (const Field *field = row->fields; field && field->name; field++) {
        if (field->fused) continue;
        printf("%s\"%s\": {\"required\": %s, \"ignored\": %s, \"default\": ", separator,
               field->name, field->required ? "true" : "false",
               field->kind == ATTRIBUTE_IGNORED ? "true" : "false");
        print_default(row, field);
        printf("}");
        separator = ", ";
    }
}

static void print_row(const Operator *row) {
    printf("{\"domain\": \"%s\", \"name\": \"%s\", \"first\": %d, \"last\": %d, ",
           row->domain ? row->domain : "", row->name, (int)maximum(row->opsets[0], 1),
           row->opsets[1] ? row->opsets[1] : OPSET_LATEST);
    printf("\"signature\": \"%s\", \"fused_inputs\": %d, \"types\": [", row->signature,
           row->fused_inputs);
    print_types(row->types ? row->types : TYPES_ALL);
    printf("], \"attributes\": {");
    print_fields(row);
    printf("}}\n");
}

int main(void) {
    for (const Operator *const *family = operator_families; *family; family++)
        for (const Operator *row = *family; row->name; row++) print_row(row);
    return 0;
}
