// TfIdfVectorizer: counts the known n-grams of each row of tokens.
#include "ops/ml/common.h"
#include "ops/ml/vocabulary.h"

#include <inttypes.h>
#include <string.h>

typedef enum { MODE_TF, MODE_IDF, MODE_TFIDF } Mode;

// A node of the trie of n-grams.
typedef struct {
    int64_t number; // Of the n-gram that ends here, in the pool's order, or -1.
} Prefix;

typedef struct {
    const Prefix *from; // NULL at the start.
    int64_t token;      // Its place in the vocabulary.
} Edge;

typedef struct {
    Mode mode;
    int64_t min_gram_length, max_gram_length, max_skip_count;
    Integers ngram_counts, ngram_indexes, pool_int64s;
    Texts pool_strings;
    Numbers weights;

    Vocabulary tokens;
    Map edges; // From an Edge to the Prefix that it leads to.
    int64_t width;
} TfIdf;

static const char *const mode_names[] = {"TF", "IDF", "TFIDF", NULL};
static const Field tfidf_fields[] = {{CHOICE("mode", TfIdf, mode, mode_names), .required = true},
                                     {FIELD(TfIdf, min_gram_length), .required = true},
                                     {FIELD(TfIdf, max_gram_length), .required = true},
                                     {FIELD(TfIdf, max_skip_count), .required = true},
                                     {FIELD(TfIdf, ngram_counts), .required = true},
                                     {FIELD(TfIdf, ngram_indexes), .required = true},
                                     {FIELD(TfIdf, pool_int64s)},
                                     {FIELD(TfIdf, pool_strings)},
                                     {FIELD(TfIdf, weights)},
                                     {0}};

static void add_ngram(Arena *arena, TfIdf *tfidf, int64_t first, int64_t length, int64_t number) {
    Prefix *prefix = NULL;
    for (int64_t i = first; i < first + length; i++) {
        Edge edge = {prefix, vocabulary_find(&tfidf->tokens, &tfidf->tokens.words, i)};
        void **next = map_insert(arena, &tfidf->edges, &edge, sizeof edge);
        if (!*next) *next = arena_copy(arena, &(Prefix){-1}, 1, sizeof(Prefix));
        prefix = *next;
    }
    if (prefix && length >= tfidf->min_gram_length) prefix->number = number;
}

// The pool holds the 1-grams, then the 2-grams and so on; ngram_counts says where each kind starts.
static Status read_pool(Arena *arena, TfIdf *tfidf, Error *error) {
    Integers starts = tfidf->ngram_counts;
    int64_t size = tfidf->tokens.words.count, number = 0;
    tfidf->edges = (Map){0};
    for (int64_t length = 1; length <= (int64_t)starts.count; length++) {
        int64_t start = starts.items[length - 1];
        int64_t end = length < (int64_t)starts.count ? starts.items[length] : size;
        REQUIRE(start >= 0 && start <= end && end <= size && (end - start) % length == 0, error,
                "ngram_counts puts the %" PRId64 "-grams from %" PRId64 " to %" PRId64
                ", which does not fit a pool of %" PRId64,
                length, start, end, size);
        for (; start < end; start += length) add_ngram(arena, tfidf, start, length, number++);
    }
    if (tfidf->weights.count)
        TRY(require_entries("weights", (int64_t)tfidf->weights.count, number, error));
    return require_entries("ngram_indexes", (int64_t)tfidf->ngram_indexes.count, number, error);
}

static Status tfidf_prepare(Arena *arena, void *attributes, Error *error) {
    TfIdf *tfidf = attributes;
    REQUIRE(tfidf->min_gram_length >= 1 && tfidf->min_gram_length <= tfidf->max_gram_length, error,
            "it asks for n-grams of %" PRId64 " to %" PRId64 " tokens, expected a range from 1 up",
            tfidf->min_gram_length, tfidf->max_gram_length);
    REQUIRE(tfidf->max_skip_count >= 0, error, "max_skip_count is %" PRId64 ", expected at least 0",
            tfidf->max_skip_count);
    tfidf->width = 0;
    for (size_t i = 0; i < tfidf->ngram_indexes.count; i++) {
        int64_t column = tfidf->ngram_indexes.items[i];
        REQUIRE(column >= 0 && column < MAX_ELEMENTS, error,
                "ngram_indexes holds %" PRId64 ", which is no possible column", column);
        tfidf->width = maximum(tfidf->width, column + 1);
    }
    TRY(CHOOSE_LIST("pool_*", &tfidf->tokens.words, error, integers_tensor(tfidf->pool_int64s),
                    texts_tensor(tfidf->pool_strings)));
    vocabulary_index(arena, &tfidf->tokens);
    return read_pool(arena, tfidf, error);
}

static Status tfidf_shape(const ShapeCall *call, Error *error) {
    const TfIdf *tfidf = call->attributes;
    const Shape *input = &call->inputs[0];
    REQUIRE((input->type == SARD_STRING) == (tfidf->tokens.words.type == SARD_STRING), error,
            "its input holds %s, but its pool %s", element_name(input->type),
            element_name(tfidf->tokens.words.type));
    REQUIRE(input->rank <= 2, error, "its input has shape %s, expected [tokens] or [rows, tokens]",
            shape_text(input).text);
    if (input->rank == 2) SHAPE_SET(&call->outputs[0], input->dims[0], dim_integer(tfidf->width));
    else SHAPE_SET(&call->outputs[0], dim_integer(tfidf->width));
    return SARD_OK;
}

// Counts the n-grams that start at the first token and take every `step`th from there.
static void count_from_token(const TfIdf *tfidf, const int64_t *tokens, int64_t count, int64_t step,
                             float *row) {
    Edge edge = {0};
    for (int64_t length = 1, i = 0; length <= tfidf->max_gram_length && i < count && tokens[i] >= 0;
         length++, i += step) {
        edge.token = tokens[i];
        edge.from = map_get(&tfidf->edges, &edge, sizeof edge);
        if (!edge.from) return;
        int64_t number = edge.from->number;
        if (number < 0 || (length == 1 && step > 1)) continue;
        float weight =
            tfidf->mode != MODE_TF && tfidf->weights.count ? tfidf->weights.items[number] : 1;
        float *cell = &row[tfidf->ngram_indexes.items[number]];
        *cell = tfidf->mode == MODE_IDF ? weight : *cell + weight;
    }
}

static Status tfidf_reference(const RunCall *call, Error *error) {
    (void)error;
    const TfIdf *tfidf = call->attributes;
    const Tensor *input = &call->inputs[0], *output = &call->outputs[0];
    int64_t rows = output->count / tfidf->width, count = input->count / rows;
    const int64_t *tokens = vocabulary_find_all(&tfidf->tokens, input, call->scratch);
    memset(output->data, 0, tensor_bytes(output));
    for (int64_t row = 0; row < rows; row++, tokens += count)
        for (int64_t skip = 0; skip <= tfidf->max_skip_count && skip < count; skip++)
            for (int64_t i = 0; i < count; i++)
                count_from_token(tfidf, tokens + i, count - i, skip + 1,
                                 (float *)output->data + row * tfidf->width);
    return SARD_OK;
}

const Operator tfidf_operators[] = {
    {"TfIdfVectorizer", .opsets = {9, OPSET_LATEST}, .signature = "X:T -> float",
     .types = TYPES_INDEX | TYPE_BIT(SARD_STRING), ATTRIBUTES(TfIdf, tfidf_fields, .mode = MODE_TF),
     .prepare = tfidf_prepare, .shape = tfidf_shape, .reference = tfidf_reference},
    {0},
};
