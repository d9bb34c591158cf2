// UTF-8 and letter case, the same in every locale.
#pragma once

#include "base/tensor.h"

// The length of the well-formed character at that offset, or zero.
size_t character_read(String text, size_t offset, int32_t *character);

Status text_check_encoding(String text, Error *error);

int32_t character_in_case(int32_t character, bool upper);

// A copy in one case. Bytes that are not UTF-8 stay as they are.
String text_in_case(Arena *arena, String text, bool upper);
