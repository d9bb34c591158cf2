#include "runtime/profile.h"

#include "runtime/api.h"

#include <string.h>

const char *const profile_names[PROFILE_POINTS] = {"shapes_min", "shapes_opt", "shapes_max"};

enum { MOST_ITEMS = 4096 };

// The sizes of an input, or the one size of a named dimension.
typedef struct {
    const char *name;
    int64_t sizes[MAX_RANK];
    int count;
} Item;

typedef LIST(Item) Items;

// ---- The text ----

static bool parse_sizes(const char *text, Item *item) {
    for (;; text++) {
        size_t digits = strspn(text, "0123456789");
        if (!digits || digits > 18 || item->count == MAX_RANK) return false;
        int64_t *size = &item->sizes[item->count++];
        for (; digits; digits--) *size = 10 * *size + (*text++ - '0');
        if (*text != 'x') return !*text;
    }
}

// A name may hold colons, as TensorFlow's do.
static Status parse(Arena *arena, const char *text, Items *items, Error *error) {
    while (*(text += strspn(text, ", "))) {
        size_t length = strcspn(text, ",");
        char *name = arena_text(arena, text, length), *colon = strrchr(name, ':');
        Item item = {.name = name};
        REQUIRE_ARGUMENT(colon && colon != name && parse_sizes(colon + 1, &item), error,
                         "expected a form like ids:1x128,mask:1x128");
        REQUIRE_ARGUMENT(items->count < MOST_ITEMS, error, "expected %d shapes at most",
                         MOST_ITEMS);
        *colon = '\0';
        LIST_PUSH(arena, items, item);
        text += length;
    }
    return SARD_OK;
}

Status profile_check_text(Arena *scratch, const char *text, Error *error) {
    return parse(scratch, text, &(Items){0}, error);
}

// A name that comes again does so for the next profile, and its last sizes serve all later ones.
static const Item *find_item(const Items *items, const char *name, size_t profile) {
    const Item *found = NULL;
    for (size_t i = 0, seen = 0; i < items->count && seen <= profile; i++)
        if (text_equal(items->items[i].name, name)) found = &items->items[i], seen++;
    return found;
}

static size_t count_profiles(const Items *items) {
    size_t count = 1;
    for (const Item *item = items->items; item < items->items + items->count; item++)
        while (find_item(items, item->name, count - 1) < item) count++;
    return count;
}

// ---- The model's inputs ----

static const SardType *tensor_type(const SardPort *port) {
    const SardType *type = port->type->kind == SARD_OPTIONAL ? port->type->item : port->type;
    return type->kind == SARD_TENSOR ? type : NULL;
}

static bool is_fixed(const SardType *type) {
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i] < 0) return false;
    return type->rank >= 0;
}

static bool is_needed(const SardPort *port) {
    return !port->has_default && port->type->kind != SARD_OPTIONAL;
}

// One point of one profile.
typedef struct {
    Arena *arena;
    const SardModelInfo *info;
    const Items *items;
    size_t profile;
} Reading;

// What the text says of a named dimension, outright or through an input that has it. Or -1.
static int64_t size_of_dimension(const Reading *reading, const char *name) {
    const Item *item = find_item(reading->items, name, reading->profile);
    if (item && item->count == 1) return item->sizes[0];
    for (size_t i = 0; *name && i < reading->info->input_count; i++) {
        const SardType *type = tensor_type(&reading->info->inputs[i]);
        item = find_item(reading->items, reading->info->inputs[i].name, reading->profile);
        for (int axis = 0; type && item && item->count == type->rank && axis < type->rank; axis++)
            if (text_equal(type->dim_names[axis], name)) return item->sizes[axis];
    }
    return -1;
}

static Status infer_sizes(const Reading *reading, const SardType *type, Item *item, Error *error) {
    REQUIRE_ARGUMENT(type->rank >= 0 && type->rank <= MAX_RANK, error, "has no sizes");
    for (; item->count < type->rank; item->count++) {
        int axis = item->count;
        const char *name = type->dim_names[axis];
        item->sizes[axis] =
            type->dims[axis] >= 0 ? type->dims[axis] : size_of_dimension(reading, name);
        REQUIRE_ARGUMENT(item->sizes[axis] >= 0, error, "has no size for its axis %d ('%s')", axis,
                         name);
    }
    return SARD_OK;
}

static bool fits(const SardType *type, const Item *item) {
    for (int i = 0; type->rank == item->count && i < item->count; i++)
        if (type->dims[i] >= 0 && type->dims[i] != item->sizes[i]) return false;
    return type->rank < 0 || type->rank == item->count;
}

// As in TensorRT, the numbers for a short vector of integers may be its elements.
static bool are_elements(const SardType *type, const Item *item) {
    return type->element == SARD_INT64 && type->rank >= 0 && type->rank <= 1 &&
           item->count == (type->rank ? type->dims[0] : 1);
}

static Status read_input(const Reading *reading, const SardPort *port, Tensor *tensor,
                         Error *error) {
    const SardType *type = tensor_type(port);
    const Item *item = find_item(reading->items, port->name, reading->profile);
    if (!item && !is_needed(port)) return SARD_OK;
    REQUIRE_ARGUMENT(type, error, "is a %s, and a profile can describe only tensors",
                     port->type_name);
    Item inferred = {0};
    if (!item) TRY(infer_sizes(reading, type, &inferred, error));
    if (!item) item = &inferred;
    if (!fits(type, item) && are_elements(type, item)) {
        *tensor = tensor_dense(SARD_INT64, type->rank, type->dims,
                               arena_copy(reading->arena, item->sizes, 1, sizeof item->sizes));
        return SARD_OK;
    }
    REQUIRE_ARGUMENT(fits(type, item), error, "is %s, expected %s",
                     dims_text(item->sizes, item->count).text,
                     dims_text(type->dims, type->rank).text);
    if (dims_check(item->sizes, item->count, error)) {
        error->code = SARD_INVALID_ARGUMENT;
        return error_prefix(error, "is too large: ");
    }
    *tensor = tensor_dense(type->element, item->count, item->sizes, NULL);
    return SARD_OK;
}

static bool is_within(const Tensor *small, const Tensor *large) {
    for (int i = 0; i < small->rank && i < large->rank; i++)
        if (small->dims[i] > large->dims[i]) return false;
    return true;
}

static Status read_profile(Reading reading, const Items *items, const char *const *names,
                           Profile *profile, Error *error) {
    const SardModelInfo *info = reading.info;
    for (int point = 0; point < PROFILE_POINTS; point++) {
        Tensor *inputs = profile->inputs[point] =
            ARENA_ARRAY(reading.arena, Tensor, info->input_count);
        reading.items = &items[point];
        for (size_t i = 0; i < info->input_count; i++) {
            if (read_input(&reading, &info->inputs[i], &inputs[i], error))
                return error_prefix(error, "in %s, input '%s' ", names[point],
                                    info->inputs[i].name);
            REQUIRE_ARGUMENT(point == 0 || is_within(&profile->inputs[point - 1][i], &inputs[i]),
                             error, "input '%s' is larger in %s than in %s", info->inputs[i].name,
                             names[point - 1], names[point]);
        }
    }
    return SARD_OK;
}

static bool is_known(const SardModelInfo *info, const char *name) {
    for (const SardPort *port = info->inputs; port < info->inputs + info->input_count; port++) {
        const SardType *type = tensor_type(port);
        if (text_equal(port->name, name)) return true;
        for (int i = 0; type && i < type->rank; i++)
            if (text_equal(type->dim_names[i], name)) return true;
    }
    return false;
}

// Not an error, since profiles for TensorRT also name the values that enter its subgraphs.
static void warn_of_unknown(const Items *items, const SardModelInfo *info, const Log *log) {
    for (const Item *item = items->items; item < items->items + items->count; item++)
        if (find_item(items, item->name, 0) == item && !is_known(info, item->name))
            log_message(log, SARD_LOG_WARNING,
                        "the shape profile names '%s', which is no input or dimension of the model",
                        item->name);
}

static bool fixes_every_size(const SardModelInfo *info) {
    for (const SardPort *port = info->inputs; port < info->inputs + info->input_count; port++)
        if (is_needed(port) && !(tensor_type(port) && is_fixed(port->type))) return false;
    return true;
}

Status profiles_read(Arena *arena, const char *const *texts, const SardModelInfo *info,
                     const Log *log, Profiles *profiles, Error *error) {
    // It stands in for each point that is left out.
    int usual = texts[PROFILE_OPT] ? PROFILE_OPT : texts[PROFILE_MAX] ? PROFILE_MAX : PROFILE_MIN;
    if (!texts[usual] && !fixes_every_size(info)) return SARD_OK;
    Items items[PROFILE_POINTS] = {0};
    const char *names[PROFILE_POINTS];
    int64_t count = 1;
    for (int point = 0; point < PROFILE_POINTS; point++) {
        int given = texts[point] ? point : usual;
        names[point] = profile_names[given];
        if (texts[given] && parse(arena, texts[given], &items[point], error))
            return error_prefix(error, "in %s: ", names[point]);
        count = maximum(count, (int64_t)count_profiles(&items[point]));
    }
    warn_of_unknown(&items[PROFILE_OPT], info, log);
    for (size_t i = 0; i < (size_t)count; i++) {
        Profile profile;
        TRY(read_profile((Reading){.arena = arena, .info = info, .profile = i}, items, names,
                         &profile, error));
        LIST_PUSH(arena, profiles, profile);
    }
    return SARD_OK;
}
