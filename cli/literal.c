// Tensors typed on the command line, as nested lists in the manner of JSON or Python.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "escape.h"
#include "tensor.h"

typedef union {
    double real;
    int64_t integer;
    uint64_t natural;
    SardString string;
} Item;

typedef struct {
    const char *input_name, *text, *next;
    SardElementType type;
    Shape shape; // The rank, and each size, is -1 until it is known.
    Item *items;
    size_t count;
} Parser;

static _Noreturn void refuse(const Parser *parser, const char *expected) {
    fail("input '%s': expected %s at character %td, found %s", parser->input_name, expected,
         parser->next - parser->text + 1,
         *parser->next ? format("'%.20s'", parser->next) : "the end");
}

static bool accept(Parser *parser, const char *word) {
    parser->next += strspn(parser->next, " \t\r\n");
    bool found = !strncasecmp(parser->next, word, strlen(word));
    if (found) parser->next += strlen(word);
    return found;
}

static uint32_t parse_code_unit(Parser *parser) {
    if (strspn(parser->next, "0123456789abcdefABCDEF") < 4) refuse(parser, "four hex digits");
    char digits[5] = {0};
    memcpy(digits, parser->next, 4);
    parser->next += 4;
    return (uint32_t)strtoul(digits, NULL, 16);
}

static uint32_t parse_escape(Parser *parser) {
    static const char letters[] = "bfnrt\"'/\\", meanings[] = "\b\f\n\r\t\"'/\\";
    const char *letter = *parser->next ? strchr(letters, *parser->next) : NULL;
    if (!letter && *parser->next != 'u') refuse(parser, "an escape such as \\n");
    parser->next++;
    if (letter) return (uint32_t)meanings[letter - letters];
    uint32_t unit = parse_code_unit(parser);
    if (unit >> 10 != 0xD800 >> 10 || strncmp(parser->next, "\\u", 2) != 0) return unit;
    parser->next += 2;
    return 0x10000 + ((unit & 0x3FF) << 10) + (parse_code_unit(parser) & 0x3FF);
}

static SardString parse_string(Parser *parser) {
    if (!accept(parser, "\"") && !accept(parser, "'")) refuse(parser, "a string in quotes");
    char quote = parser->next[-1], bytes[4];
    Text text;
    FILE *stream = text_start(&text);
    while (*parser->next != quote) {
        if (!*parser->next) refuse(parser, "a closing quote");
        char byte = *parser->next++;
        if (byte == '\\') fwrite(bytes, 1, utf8_encode(parse_escape(parser), bytes), stream);
        else fputc(byte, stream);
    }
    parser->next++;
    text_finish(&text);
    return (SardString){text.bytes, text.length};
}

static Item parse_item(Parser *parser) {
    SardElementType wide = widest_like(parser->type);
    if (wide == SARD_STRING) return (Item){.string = parse_string(parser)};
    bool truth = accept(parser, "true");
    if (truth || accept(parser, "false"))
        return wide == SARD_FLOAT64 ? (Item){.real = truth} : (Item){.integer = truth};
    Item item;
    char *end;
    errno = 0;
    if (wide == SARD_FLOAT64) item.real = strtod(parser->next, &end);
    else if (wide == SARD_INT64) item.integer = strtoll(parser->next, &end, 10);
    else item.natural = strtoull(parser->next, &end, 10);
    bool is_inexact = errno || *end == '.' || (wide == SARD_UINT64 && *parser->next == '-');
    if (end == parser->next || (wide != SARD_FLOAT64 && is_inexact))
        refuse(parser, format("a number of type %s", sard_element_name(parser->type)));
    parser->next = end;
    return item;
}

static void parse_value(Parser *parser, int depth) {
    Shape *shape = &parser->shape;
    if (!accept(parser, "[")) {
        if (shape->rank < 0) shape->rank = depth;
        if (shape->rank != depth) refuse(parser, "a list, as in the rows before");
        *APPEND(parser->items, parser->count) = parse_item(parser);
        return;
    }
    if (depth == shape->rank || depth == MOST_AXES) refuse(parser, "no deeper list");
    int64_t length = 0;
    for (; !accept(parser, "]"); length++) {
        parse_value(parser, depth + 1);
        if (!accept(parser, ",") && *parser->next != ']') refuse(parser, "',' or ']'");
    }
    if (shape->rank < 0) shape->rank = depth + 1;
    if (shape->dims[depth] < 0) shape->dims[depth] = length;
    if (shape->dims[depth] != length) refuse(parser, "a row as long as the rows before");
}

bool is_literal(const char *text) {
    char *end;
    strtod(text, &end);
    return (*text && (!*end || strchr("[\"'", *text))) || !strcasecmp(text, "true") ||
           !strcasecmp(text, "false");
}

// An integer that the narrow type cannot hold comes back from it changed.
static void check_range(const Parser *parser, const SardValue *narrow) {
    SardValue *restored = tensor_cast(narrow, SARD_INT64);
    const int64_t *integers = tensor_of(restored).data;
    for (size_t i = 0; i < parser->count; i++)
        if (integers[i] != parser->items[i].integer)
            fail("input '%s': %lld is not a value of type %s", parser->input_name,
                 (long long)parser->items[i].integer, sard_element_name(parser->type));
    sard_value_free(restored);
}

SardValue *literal_parse(const char *text, SardElementType type, const char *input_name) {
    Parser parser = {.input_name = input_name, .text = text, .next = text, .type = type};
    memset(&parser.shape, -1, sizeof parser.shape);
    parse_value(&parser, 0);
    if (accept(&parser, "") && *parser.next) refuse(&parser, "the end");

    SardValue *wide = tensor_new(widest_like(type), parser.shape.rank, parser.shape.dims);
    double *numbers = tensor_of(wide).data;
    for (size_t i = 0; i < parser.count; i++)
        if (type == SARD_STRING) tensor_set_string(wide, i, parser.items[i].string);
        else memcpy(&numbers[i], &parser.items[i], sizeof *numbers);
    SardValue *value = tensor_cast(wide, type);
    if (widest_like(type) == SARD_INT64) check_range(&parser, value);
    sard_value_free(wide);
    free(parser.items);
    return value;
}
