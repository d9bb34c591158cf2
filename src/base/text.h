// Building text and bytes, and numbers as text whatever the process's locale.
#pragma once

#include "base/arena.h"

// Grows in its arena: Text text = {.arena = arena}. Once added to, it ends with a NUL.
typedef struct {
    Arena *arena;
    char *bytes;
    size_t length, capacity;
} Text;

void text_add(Text *text, const void *bytes, size_t length);
void text_format(Text *text, const char *format, ...) PRINTF_LIKE(2);

bool text_equal(const char *a, const char *b);
bool text_starts_with(const char *text, const char *prefix);

// Short text returned by value, for messages: printf("%s", dims_text(dims, rank).text).
typedef struct {
    char text[280];
} Label;

void label_append(Label *label, const char *format, ...) PRINTF_LIKE(2);

// "[2, 3]"
Label dims_text(const int64_t *dims, int rank);

// Like "%.*g" and strtod, but with a full stop as the decimal point in every locale.
Label number_text(double number, int digits);
double number_parse(const char *text, const char **end);
