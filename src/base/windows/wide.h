// Between Sard's UTF-8 and the UTF-16 of Windows.
#pragma once

#include "base/path.h"

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

typedef struct {
    wchar_t text[PATH_CAPACITY];
} WidePath;

// Each sets the thread's last error if the text is malformed or too long.

static inline bool widen(const char *text, WidePath *wide) {
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, wide->text, PATH_CAPACITY);
}

static inline bool narrow(const wchar_t *wide, char *text, int capacity) {
    return WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, capacity, NULL, NULL);
}

// Also gives a long path the form without which Windows refuses it: absolute, with a prefix.
bool path_to_native(const char *path, WidePath *native);
