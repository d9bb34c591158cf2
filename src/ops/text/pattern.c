#include "ops/text/pattern.h"

#include "base/system.h"

#include <string.h>

// ---- As much of PCRE2's binary interface as is needed, so that building needs no header ----

#define ANCHORED 0x80000000u
#define NO_UTF_CHECK 0x40000000u
#define END_ANCHORED 0x20000000u
enum {
    DOLLAR_END_ONLY = 0x10,
    NO_AUTO_POSSESS = 0x4000,
    UTF = 0x80000,
    NEVER_BACKSLASH_C = 0x100000
};
enum { NOT_EMPTY = 0x4, NO_MATCH = -1 };

typedef struct {
    void *(*compile)(const char *source, size_t length, uint32_t options, int *code, size_t *offset,
                     void *context);
    void (*code_free)(void *code);
    void *(*match_context_create)(void *general);
    void (*match_context_free)(void *context);
    int (*set_match_limit)(void *context, uint32_t limit);
    int (*set_heap_limit)(void *context, uint32_t kilobytes);
    void *(*match_data_create)(uint32_t pairs, void *general);
    void (*match_data_free)(void *data);
    size_t *(*get_ovector_pointer)(void *data);
    int (*match)(const void *code, const char *text, size_t length, size_t offset, uint32_t options,
                 void *data, void *context);
    int (*dfa_match)(const void *code, const char *text, size_t length, size_t offset,
                     uint32_t options, void *data, void *context, int *workspace, size_t count);
    int (*get_error_message)(int code, char *buffer, size_t size);
} Library;

#define SYMBOL(name) {"pcre2_" #name "_8", offsetof(Library, name)}
static const struct {
    const char *name;
    size_t offset;
} symbols[] = {SYMBOL(compile),
               SYMBOL(code_free),
               SYMBOL(match_context_create),
               SYMBOL(match_context_free),
               SYMBOL(set_match_limit),
               SYMBOL(set_heap_limit),
               SYMBOL(match_data_create),
               SYMBOL(match_data_free),
               SYMBOL(get_ovector_pointer),
               SYMBOL(match),
               SYMBOL(dfa_match),
               SYMBOL(get_error_message)};

static Status library_load(Library *library, Error *error) {
    static const char *const names[] = {"libpcre2-8.so.0", "libpcre2-8.0.dylib", "pcre2-8.dll",
                                        "libpcre2-8-0.dll"};
    void *handle = NULL;
    for (size_t i = 0; i < COUNT_OF(names) && !handle; i++) handle = library_open(names[i]);
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        void *function = handle ? library_symbol(handle, symbols[i].name) : NULL;
        if (!function)
            return error_set(error, SARD_UNSUPPORTED,
                             "regular expressions need the PCRE2 library, version 10.30 or later, "
                             "which was not found; install the package libpcre2-8-0 "
                             "(Debian, Ubuntu) or pcre2 (others), or on Windows put pcre2-8.dll "
                             "beside the program; WebAssembly cannot have it");
        memcpy((char *)library + symbols[i].offset, (const void *)&function, sizeof function);
    }
    return SARD_OK;
}

// ---- Patterns ----

enum { MATCH_LIMIT = 10000000, HEAP_LIMIT_KILOBYTES = 256 << 10, SPARE_WORKSPACE = 3000 };

struct Pattern {
    Library library;
    void *code, *limits;
    size_t source_length;
};

struct Matcher {
    const Pattern *pattern;
    void *data;
    int *workspace; // Its size limits how many ways of matching are followed at once.
    size_t workspace_count;
};

static Label library_message(const Library *library, int code) {
    Label message = {""};
    library->get_error_message(code, message.text, sizeof message.text);
    return message;
}

static void *keep(Arena *arena, void *object, void (*release)(void *)) {
    if (!object) memory_exhausted("memory for a regular expression", 0);
    arena_defer(arena, release, object);
    return object;
}

Status pattern_compile(Arena *arena, String source, const Pattern **compiled, Error *error) {
    Pattern *pattern = ARENA_NEW(arena, Pattern);
    const Library *library = &pattern->library;
    TRY(library_load(&pattern->library, error));
    int failure;
    size_t offset;
    void *code = library->compile(source.bytes, source.length,
                                  UTF | DOLLAR_END_ONLY | NO_AUTO_POSSESS | NEVER_BACKSLASH_C,
                                  &failure, &offset, NULL);
    REQUIRE(code, error, "the regular expression '%.200s' is wrong at offset %zu: %s", source.bytes,
            offset, library_message(library, failure).text);
    pattern->code = keep(arena, code, library->code_free);
    pattern->limits = keep(arena, library->match_context_create(NULL), library->match_context_free);
    pattern->source_length = source.length;
    library->set_match_limit(pattern->limits, MATCH_LIMIT);
    library->set_heap_limit(pattern->limits, HEAP_LIMIT_KILOBYTES);
    *compiled = pattern;
    return SARD_OK;
}

Matcher *matcher_create(Arena *arena, const Pattern *pattern) {
    const Library *library = &pattern->library;
    Matcher *matcher = ARENA_NEW(arena, Matcher);
    matcher->pattern = pattern;
    matcher->data = keep(arena, library->match_data_create(1, NULL), library->match_data_free);
    matcher->workspace_count = SPARE_WORKSPACE + 8 * pattern->source_length;
    matcher->workspace = arena_reserve(arena, matcher->workspace_count, sizeof(int));
    return matcher;
}

static Status check_result(const Pattern *pattern, String text, int result, Error *error) {
    REQUIRE(result >= NO_MATCH, error,
            "the regular expression could not be tried on a string of %zu bytes: %s", text.length,
            library_message(&pattern->library, result).text);
    return SARD_OK;
}

Status matcher_matches_all(Matcher *matcher, String text, bool *matches, Error *error) {
    const Pattern *pattern = matcher->pattern;
    int result = pattern->library.match(pattern->code, text.length ? text.bytes : "", text.length,
                                        0, ANCHORED | END_ANCHORED | NO_UTF_CHECK, matcher->data,
                                        pattern->limits);
    *matches = result >= 0;
    return check_result(pattern, text, result, error);
}

// Only the automaton finds the longest match; backtracking finds the first.
Status matcher_find(Matcher *matcher, String text, size_t offset, String *found, Error *error) {
    const Pattern *pattern = matcher->pattern;
    *found = (String){"", 0};
    if (offset >= text.length) return SARD_OK;
    int result = pattern->library.dfa_match(
        pattern->code, text.bytes, text.length, offset, NOT_EMPTY | NO_UTF_CHECK, matcher->data,
        pattern->limits, matcher->workspace, matcher->workspace_count);
    const size_t *span = pattern->library.get_ovector_pointer(matcher->data);
    if (result >= 0) *found = (String){text.bytes + span[0], span[1] - span[0]};
    return check_result(pattern, text, result, error);
}
