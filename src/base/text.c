#include "base/text.h"

#include <inttypes.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Returns where the new bytes go.
static char *extend(Text *text, size_t length) {
    size_t needed = text->length + memory_size(length, 1) + 1;
    if (needed > text->capacity) {
        size_t capacity = needed > 2 * text->capacity ? needed + 64 : 2 * text->capacity;
        char *bytes = arena_reserve(text->arena, capacity, 1);
        if (text->length) memcpy(bytes, text->bytes, text->length);
        text->bytes = bytes;
        text->capacity = capacity;
    }
    text->length += length;
    text->bytes[text->length] = '\0';
    return text->bytes + text->length - length;
}

void text_add(Text *text, const void *bytes, size_t length) {
    char *target = extend(text, length);
    if (length) memcpy(target, bytes, length);
}

void text_format(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)maximum(vsnprintf(NULL, 0, format, arguments), 0);
    va_end(arguments);
    char *target = extend(text, length);
    va_start(arguments, format);
    (void)vsnprintf(target, length + 1, format, arguments);
    va_end(arguments);
}

bool text_equal(const char *a, const char *b) { return strcmp(a, b) == 0; }

bool text_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

void label_append(Label *label, const char *format, ...) {
    size_t used = strlen(label->text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(label->text + used, sizeof label->text - used, format, arguments);
    va_end(arguments);
}

Label dims_text(const int64_t *dims, int rank) {
    Label label = {"["};
    for (int i = 0; i < rank; i++) label_append(&label, "%s%" PRId64, i ? ", " : "", dims[i]);
    label_append(&label, "]");
    return label;
}

static Label replace_first(const char *text, const char *old, const char *new) {
    Label label = {""};
    const char *found = strstr(text, old);
    if (found)
        label_append(&label, "%.*s%s%s", (int)(found - text), text, new, found + strlen(old));
    else label_append(&label, "%s", text);
    return label;
}

Label number_text(double number, int digits) {
    Label local = {""};
    label_append(&local, "%.*g", digits, number);
    return replace_first(local.text, localeconv()->decimal_point, ".");
}

double number_parse(const char *text, const char **end) {
    const char *point = localeconv()->decimal_point;
    char *stop;
    if (text_equal(point, ".")) {
        double number = strtod(text, &stop);
        if (end) *end = stop;
        return number;
    }
    Label plain = {""}; // Ends before the locale's own point, which is no part of a number here.
    label_append(&plain, "%.*s", (int)strcspn(text, point), text);
    Label local = replace_first(plain.text, ".", point);
    double number = strtod(local.text, &stop);
    size_t used = (size_t)(stop - local.text);
    if (used > strcspn(plain.text, ".")) used -= strlen(point) - 1;
    if (end) *end = text + used;
    return number;
}
