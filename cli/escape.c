// Escaping for terminals, JSON and DOT.
#include "escape.h"

#include <stdlib.h>
#include <string.h>

#include "support.h"

static const uint32_t smallest_of_length[] = {0, 0, 0x80, 0x800, 0x10000};

static bool is_surrogate(uint32_t character) { return character >= 0xD800 && character < 0xE000; }

uint32_t utf8_decode(const char **text, const char *end) {
    const unsigned char *bytes = (const unsigned char *)(*text)++;
    if (bytes[0] < 0x80) return bytes[0];
    int length = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;
    bool valid = bytes[0] >= 0xC0 && bytes[0] < 0xF8 && end - (const char *)bytes >= length;
    uint32_t character = bytes[0] & (0x7Fu >> length);
    for (int i = 1; valid && i < length; i++) {
        valid = (bytes[i] & 0xC0) == 0x80;
        character = character << 6 | (bytes[i] & 0x3F);
    }
    if (!valid || character < smallest_of_length[length] || character > 0x10FFFF ||
        is_surrogate(character))
        return 0xDC00 + bytes[0];
    *text += length - 1;
    return character;
}

size_t utf8_encode(uint32_t character, char *bytes) {
    if (character < 0x80 || (character >= 0xDC80 && character <= 0xDCFF)) {
        bytes[0] = (char)character;
        return 1;
    }
    size_t length = 2;
    while (length < 4 && character >= smallest_of_length[length + 1]) length++;
    for (size_t i = length - 1; i > 0; i--, character >>= 6)
        bytes[i] = (char)(0x80 | (character & 0x3F));
    bytes[0] = (char)((0xF00u >> length) | character);
    return length;
}

// Those that command a terminal, break a line or turn the direction of writing.
static bool is_unprintable(uint32_t character) {
    return character < 0x20 || (character >= 0x7F && character < 0xA0) ||
           (character >= 0x2028 && character <= 0x202E) ||
           (character >= 0x2066 && character <= 0x2069) || is_surrogate(character);
}

static char *escape(SardString string, const char *quote, const char *special) {
    Text text;
    FILE *stream = text_start(&text);
    fputs(quote, stream);
    for (const char *next = string.bytes; string.length && next < string.bytes + string.length;) {
        const char *first = next;
        uint32_t character = utf8_decode(&next, string.bytes + string.length);
        if (is_unprintable(character)) fprintf(stream, "\\u%04x", character);
        else if (strchr(special, *first)) fprintf(stream, "\\%c", *first);
        else fwrite(first, 1, (size_t)(next - first), stream);
    }
    fputs(quote, stream);
    return text_finish(&text);
}

static SardString whole(const char *text) { return (SardString){text, strlen(text)}; }

char *for_terminal(const char *text) { return escape(whole(text), "", ""); }

char *string_for_json(SardString string) { return escape(string, "\"", "\"\\"); }

char *for_json(const char *text) { return string_for_json(whole(text)); }

char *for_dot(const char *text) {
    char *printable = for_terminal(text), *quoted = escape(whole(printable), "", "\"\\");
    free(printable);
    return quoted;
}
