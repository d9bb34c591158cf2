// Names and strings come from models, which are untrusted. These keep them plain text wherever
// they are written. Each returns new memory.
#ifndef SARD_CLI_ESCAPE_H
#define SARD_CLI_ESCAPE_H

#include "sard.h"

// Spells out control characters, and bytes that are not UTF-8.
char *for_terminal(const char *text);

// A JSON string, with its quotes. It is safe on a terminal too.
char *for_json(const char *text);
char *string_for_json(SardString string);

// The inside of a quoted DOT label.
char *for_dot(const char *text);

// Reads one character and advances. A byte that is not UTF-8 becomes U+DC80 to U+DCFF, as in
// Python, and utf8_encode turns it back.
uint32_t utf8_decode(const char **text, const char *end);

// Writes up to four bytes, and returns how many.
size_t utf8_encode(uint32_t character, char *bytes);

#endif
