// StringSplit and Tokenizer, which cut each string into tokens that lie along a new, padded axis.
#include "ops/operator.h"
#include "ops/text/pattern.h"
#include "ops/text/unicode.h"

#include <inttypes.h>
#include <string.h>

typedef LIST(String) Tokens;

static Status tokens_shape(const ShapeCall *call, Error *error) {
    const Shape *input = &call->inputs[0];
    TRY(rank_check(input->rank + 1, error));
    for (int i = 0; i < call->output_count; i++) shape_copy_dims(&call->outputs[i], input);
    call->outputs[0].dims[call->outputs[0].rank++] = dim_unknown();
    return SARD_OK;
}

// `counts` tells how many of the tokens each input string has.
static Status lay_out(const DynamicCall *call, const Tokens *tokens, const int64_t *counts,
                      String padding, Error *error) {
    const Tensor *input = &call->inputs[0]->tensor;
    int64_t dims[MAX_RANK + 1], width = 0;
    for (int64_t i = 0; i < input->count; i++) width = maximum(width, counts[i]);
    for (int i = 0; i <= input->rank; i++) dims[i] = i < input->rank ? input->dims[i] : width;
    TRY(dims_check(dims, input->rank + 1, error));
    call->outputs[0] = datum_tensor(call->scratch, SARD_STRING, input->rank + 1, dims);
    String *cells = call->outputs[0]->tensor.data;
    for (int64_t row = 0, next = 0; row < input->count; row++)
        for (int64_t i = 0; i < width; i++)
            *cells++ = i < counts[row] ? tokens->items[next++] : padding;
    datum_own_strings(call->outputs[0]);
    return SARD_OK;
}

// ---- StringSplit ----

typedef struct {
    String delimiter;
    int64_t maxsplit; // Negative means no limit.
} StringSplit;

static const Field split_fields[] = {
    {FIELD(StringSplit, delimiter)}, {FIELD(StringSplit, maxsplit)}, {0}};

static bool is_space(char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

static void split_at_spaces(Arena *arena, String text, int64_t splits_left, Tokens *tokens) {
    const char *start = text.bytes, *end = start + text.length;
    while (end > start && is_space(end[-1])) end--;
    while (start < end) {
        while (is_space(*start)) start++;
        const char *stop = splits_left-- == 0 ? end : start;
        while (stop < end && !is_space(*stop)) stop++;
        LIST_PUSH(arena, tokens, (String){start, (size_t)(stop - start)});
        start = stop;
    }
}

// The first place of a part that is not empty, or NULL.
static const char *string_find(String text, String part) {
    for (size_t i = 0; i + part.length <= text.length; i++)
        if (text.bytes[i] == part.bytes[0] && memcmp(text.bytes + i, part.bytes, part.length) == 0)
            return text.bytes + i;
    return NULL;
}

static void split_at_delimiter(Arena *arena, String text, String delimiter, int64_t splits_left,
                               Tokens *tokens) {
    const char *stop;
    while (splits_left-- != 0 && (stop = string_find(text, delimiter))) {
        size_t length = (size_t)(stop - text.bytes);
        LIST_PUSH(arena, tokens, (String){text.bytes, length});
        text = (String){stop + delimiter.length, text.length - length - delimiter.length};
    }
    LIST_PUSH(arena, tokens, text);
}

static Status split_evaluate(const DynamicCall *call, Error *error) {
    const StringSplit *split = call->attributes;
    const Tensor *input = &call->inputs[0]->tensor;
    call->outputs[1] = datum_tensor(call->scratch, SARD_INT64, input->rank, input->dims);
    int64_t *counts = call->outputs[1]->tensor.data, limit = maximum(split->maxsplit, -1);
    Tokens tokens = {0};
    for (int64_t i = 0; i < input->count; i++) {
        String text = ((const String *)input->data)[i];
        size_t before = tokens.count;
        if (text.length && split->delimiter.length)
            split_at_delimiter(call->scratch, text, split->delimiter, limit, &tokens);
        else if (text.length) split_at_spaces(call->scratch, text, limit, &tokens);
        counts[i] = (int64_t)(tokens.count - before);
    }
    return lay_out(call, &tokens, counts, (String){"", 0}, error);
}

// ---- Tokenizer ----

typedef struct {
    Texts separators;
    String tokenexp, pad_value;
    int64_t mincharnum;
    bool mark;
    const Pattern **patterns; // For tokenexp, or for each separator. None means single characters.
    size_t pattern_count;
} Tokenizer;

static const Field tokenizer_fields[] = {{FIELD(Tokenizer, separators)},
                                         {FIELD(Tokenizer, tokenexp)},
                                         {FIELD(Tokenizer, pad_value), .required = true},
                                         {FIELD(Tokenizer, mincharnum), .required = true},
                                         {FIELD(Tokenizer, mark), .required = true},
                                         {0}};

static Status tokenizer_prepare(Arena *arena, void *attributes, Error *error) {
    Tokenizer *tokenizer = attributes;
    REQUIRE(tokenizer->mincharnum > 0, error, "mincharnum is %" PRId64 ", expected at least 1",
            tokenizer->mincharnum);
    Texts sources = tokenizer->separators;
    REQUIRE(!sources.count != !tokenizer->tokenexp.length, error,
            "it needs one of the attributes 'separators' and 'tokenexp'");
    bool by_character = sources.count ? sources.count == 1 && sources.items[0].length == 0
                                      : text_equal(tokenizer->tokenexp.bytes, ".");
    if (!sources.count) sources = (Texts){&tokenizer->tokenexp, 1};
    tokenizer->pattern_count = by_character ? 0 : sources.count;
    tokenizer->patterns = ARENA_ARRAY(arena, const Pattern *, sources.count);
    for (size_t i = 0; i < tokenizer->pattern_count; i++)
        TRY(pattern_compile(arena, sources.items[i], &tokenizer->patterns[i], error));
    return SARD_OK;
}

static bool is_long_enough(const Tokenizer *tokenizer, String token) {
    int64_t characters = 0;
    for (size_t i = 0; i < token.length && characters < tokenizer->mincharnum; i++)
        characters += (token.bytes[i] & 0xC0) != 0x80;
    return characters >= tokenizer->mincharnum;
}

// Adds the pattern's matches in the text or, for a separator, what lies between them.
static Status cut(const DynamicCall *call, Matcher *matcher, String text, Tokens *tokens,
                  Error *error) {
    const Tokenizer *tokenizer = call->attributes;
    for (size_t offset = 0; offset < text.length;) {
        String match = {text.bytes + offset, 0};
        if (matcher) TRY(matcher_find(matcher, text, offset, &match, error));
        else match.length = character_read(text, offset, &(int32_t){0});
        size_t start = match.length ? (size_t)(match.bytes - text.bytes) : text.length;
        bool separates = matcher && tokenizer->separators.count;
        String token = separates ? (String){text.bytes + offset, start - offset} : match;
        if (is_long_enough(tokenizer, token)) LIST_PUSH(call->scratch, tokens, token);
        offset = start + match.length;
    }
    return SARD_OK;
}

// Each separator cuts the pieces that those before it have left.
static Status tokenize(const DynamicCall *call, Matcher **matchers, String text, Tokens *tokens,
                       Error *error) {
    const Tokenizer *tokenizer = call->attributes;
    TRY(text_check_encoding(text, error));
    Tokens pieces = {&text, 1, 1};
    size_t last = tokenizer->pattern_count ? tokenizer->pattern_count - 1 : 0;
    for (size_t pass = 0; pass <= last; pass++) {
        Tokens finer = {0};
        for (size_t i = 0; i < pieces.count; i++)
            TRY(cut(call, matchers[pass], pieces.items[i], pass == last ? tokens : &finer, error));
        pieces = finer;
    }
    return SARD_OK;
}

static Status tokenizer_evaluate(const DynamicCall *call, Error *error) {
    const Tokenizer *tokenizer = call->attributes;
    const Tensor *input = &call->inputs[0]->tensor;
    Matcher **matchers = ARENA_ARRAY(call->scratch, Matcher *, tokenizer->pattern_count + 1);
    for (size_t i = 0; i < tokenizer->pattern_count; i++)
        matchers[i] = matcher_create(call->scratch, tokenizer->patterns[i]);
    int64_t *counts = ARENA_ARRAY(call->scratch, int64_t, (size_t)input->count);
    Tokens tokens = {0};
    for (int64_t i = 0; i < input->count; i++) {
        size_t before = tokens.count;
        if (tokenizer->mark) LIST_PUSH(call->scratch, &tokens, (String){"\x02", 1});
        TRY(tokenize(call, matchers, ((const String *)input->data)[i], &tokens, error));
        if (tokenizer->mark) LIST_PUSH(call->scratch, &tokens, (String){"\x03", 1});
        counts[i] = (int64_t)(tokens.count - before);
    }
    // Where no string has a token, there are no marks either.
    if (tokenizer->mark && tokens.count == 2 * (size_t)input->count)
        for (int64_t i = 0; i < input->count; i++) counts[i] = 0;
    return lay_out(call, &tokens, counts, tokenizer->pad_value, error);
}

const Operator token_operators[] = {
    {"StringSplit", .opsets = {20, OPSET_LATEST}, .signature = "X:string -> string int64",
     ATTRIBUTES(StringSplit, split_fields, .maxsplit = -1), .shape = tokens_shape,
     .evaluate = split_evaluate},
    {"Tokenizer", DOMAIN_MICROSOFT, .signature = "X:string -> string",
     ATTRIBUTES(Tokenizer, tokenizer_fields, .mincharnum = 1), .prepare = tokenizer_prepare,
     .shape = tokens_shape, .evaluate = tokenizer_evaluate},
    {0},
};
