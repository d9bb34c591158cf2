// Attributes written as text, which keeps lowerings, rewrites and tests short.
#include "ops/operator.h"

#include <stdlib.h>
#include <string.h>

static String next_word(Arena *arena, const char **cursor, const char *ends) {
    *cursor += strspn(*cursor, " ");
    size_t length = strcspn(*cursor, ends);
    String word = {arena_text(arena, *cursor, length), length};
    *cursor += length;
    return word;
}

static int64_t integer_of(String word) {
    ElementType type = element_from_name(word.bytes, word.length);
    return type ? type : strtoll(word.bytes, NULL, 10);
}

static float number_of(String word) { return (float)number_parse(word.bytes, NULL); }

static Attribute parse_list(Arena *arena, AttributeKind kind, const char **cursor) {
    LIST(String) words = {0};
    while (**cursor == '[' || **cursor == ',') {
        ++*cursor;
        String word = next_word(arena, cursor, ",]");
        if (word.length) LIST_PUSH(arena, &words, word);
    }
    *cursor += **cursor == ']';
    if (kind == ATTRIBUTE_INTEGERS) {
        int64_t *items = ARENA_ARRAY(arena, int64_t, words.count);
        for (size_t i = 0; i < words.count; i++) items[i] = integer_of(words.items[i]);
        return (Attribute){.kind = kind, .integers = {items, words.count}};
    }
    if (kind == ATTRIBUTE_NUMBERS) {
        float *items = ARENA_ARRAY(arena, float, words.count);
        for (size_t i = 0; i < words.count; i++) items[i] = number_of(words.items[i]);
        return (Attribute){.kind = kind, .numbers = {items, words.count}};
    }
    return (Attribute){.kind = ATTRIBUTE_TEXTS, .texts = {words.items, words.count}};
}

static Attribute parse_value(Arena *arena, AttributeKind kind, const char **cursor) {
    if (**cursor == '[') return parse_list(arena, kind, cursor);
    String word = next_word(arena, cursor, " ");
    if (kind == ATTRIBUTE_NUMBER) return (Attribute){.kind = kind, .number = number_of(word)};
    if (kind == ATTRIBUTE_TEXT || kind == ATTRIBUTE_CHOICE)
        return (Attribute){.kind = ATTRIBUTE_TEXT, .text = word};
    return (Attribute){.kind = ATTRIBUTE_INTEGER, .integer = integer_of(word)};
}

Status attributes_from_text(Arena *arena, const Operator *entry, const char *text,
                            void **attributes, Error *error) {
    LIST(Attribute) given = {0};
    while (text[strspn(text, " ")]) {
        String name = next_word(arena, &text, "=");
        text += *text == '=';
        const Field *field = attribute_field(entry, name.bytes);
        Attribute attribute = parse_value(arena, field ? field->kind : ATTRIBUTE_TEXT, &text);
        attribute.name = name.bytes;
        LIST_PUSH(arena, &given, attribute);
    }
    return attributes_parse(arena, entry, given.items, given.count, true, attributes, error);
}
