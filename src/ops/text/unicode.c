#include "ops/text/unicode.h"

// The lowest character that needs each number of bytes.
static const int32_t lowest_of_length[] = {0, 0, 0x80, 0x800, 0x10000, 0x110000};

size_t character_read(String text, size_t offset, int32_t *character) {
    const uint8_t *bytes = (const uint8_t *)text.bytes + offset;
    *character = bytes[0];
    if (bytes[0] < 0x80) return 1;
    size_t length = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;
    if (bytes[0] < 0xC0 || bytes[0] > 0xF7 || length > text.length - offset) return 0;
    *character &= 0x7F >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80) return 0;
        *character = *character << 6 | (bytes[i] & 0x3F);
    }
    bool is_surrogate = *character >= 0xD800 && *character < 0xE000;
    bool fits = *character >= lowest_of_length[length] && *character < lowest_of_length[length + 1];
    return fits && !is_surrogate ? length : 0;
}

static size_t character_write(int32_t character, char *bytes) {
    size_t length = 1;
    while (character >= lowest_of_length[length + 1]) length++;
    for (size_t i = length - 1; i > 0; i--, character >>= 6)
        bytes[i] = (char)(0x80 | (character & 0x3F));
    bytes[0] = (char)(length == 1 ? character : 0xFF00 >> length | character);
    return length;
}

Status text_check_encoding(String text, Error *error) {
    for (size_t offset = 0, length; offset < text.length; offset += length) {
        int32_t character;
        length = character_read(text, offset, &character);
        REQUIRE(length, error, "a string is not UTF-8: its byte %zu is 0x%02X", offset,
                (uint8_t)text.bytes[offset]);
    }
    return SARD_OK;
}

String text_in_case(Arena *arena, String text, bool upper) {
    // At worst, two bytes become three.
    char *bytes = arena_reserve(arena, text.length + text.length / 2 + 1, 1);
    size_t written = 0;
    for (size_t offset = 0; offset < text.length;) {
        int32_t character;
        size_t length = character_read(text, offset, &character);
        if (length)
            written += character_write(character_in_case(character, upper), bytes + written);
        else bytes[written++] = text.bytes[offset++];
        offset += length;
    }
    return (String){bytes, written};
}
