// Finding what each node stands for, and a first walk over the model that counts what it uses.
#include "onnx/reader.h"

#include <inttypes.h>

// The newest opsets that Sard knows, for the domains that have several.
static const struct {
    const char *domain;
    int64_t version;
} known_opsets[] = {{"", 29}, {DOMAIN_ML, 5}, {DOMAIN_MICROSOFT, 1}, {DOMAIN_SARD, 1}};

// Every file may expand by about a million nodes, besides a few readings of all that it holds.
enum { FREE_WORK = NODE_COST << 20, READINGS = 16 };

static const char *plain_domain(const char *domain) {
    return text_equal(domain, "ai.onnx") ? "" : domain;
}

static void index_opsets(Arena *arena, const OpsetProtos *imports, Map *opsets) {
    for (size_t i = 0; i < imports->count; i++)
        *map_insert_text(arena, opsets, plain_domain(imports->items[i].domain)) =
            &imports->items[i].version;
}

// Joins three texts in reader->key.
static const Text *make_key(Reader *reader, const char *domain, const char *name,
                            const char *variant) {
    reader->key.length = 0;
    text_add(&reader->key, domain, strlen(domain) + 1);
    text_add(&reader->key, name, strlen(name) + 1);
    text_add(&reader->key, variant, strlen(variant));
    return &reader->key;
}

static const Operator *find_custom(const Operator *table, const char *domain, const char *name) {
    for (const Operator *entry = table; entry && entry->name; entry++)
        if (text_equal(entry->name, name) && text_equal(entry->domain ? entry->domain : "", domain))
            return entry;
    return NULL;
}

Callee callee_find(Reader *reader, const Map *opsets, const NodeProto *node) {
    Callee callee = {.domain = plain_domain(node->domain), .opset = OPSET_LATEST};
    const int64_t *version = map_get_text(opsets, callee.domain);
    if (!version) version = map_get_text(&reader->opsets, callee.domain);
    if (version) callee.opset = clamp(*version, 0, OPSET_LATEST);
    else if (reader->opsets.count == 0) callee.opset = 1; // From before there were opsets.

    callee.entry = find_custom(reader->source->custom_operators, callee.domain, node->op_type);
    if (!callee.entry && !*node->overload)
        callee.entry = operator_find(callee.domain, node->op_type, callee.opset);
    if (callee.entry) return callee;
    const Text *key = make_key(reader, callee.domain, node->op_type, node->overload);
    callee.function = map_get(&reader->functions, key->bytes, key->length);
    return callee;
}

typedef struct {
    Reader *reader;
    SardModelInfo *info;
    Map uses;
    LIST(SardOperatorUse *) order;
    LIST(const LocalFunction *) waiting;
} Survey;

static bool is_known_domain(const char *domain) {
    for (size_t i = 0; i < COUNT_OF(known_opsets); i++)
        if (text_equal(domain, known_opsets[i].domain)) return true;
    return false;
}

static const char *find_problem(Arena *arena, const Callee *callee, const NodeProto *node) {
    if (callee->entry) return NULL;
    const char *name = node->op_type, *problem = wrapper_problem(arena, node);
    if (problem) return problem;
    if (operator_find(callee->domain, name, OPSET_LATEST))
        return arena_format(arena, "it is not in opset %" PRId64 ", which the model declares",
                            callee->opset);
    if (text_starts_with(callee->domain, DOMAIN_MICROSOFT ".nchwc") ||
        text_starts_with(callee->domain, "com.ms.internal"))
        return "ONNX Runtime saved it for one kind of processor; load the model that it optimised";
    if (is_known_domain(callee->domain)) return "Sard has no such operator";
    return "it is a custom operator, which must be added with sard_options_add_operator";
}

static void count_use(Survey *survey, const Callee *callee, const NodeProto *node) {
    Reader *reader = survey->reader;
    const char *name = node->op_type;
    make_key(reader, callee->domain, name, "");
    text_add(&reader->key, &callee->opset, sizeof callee->opset);
    void **slot = map_insert(reader->scratch, &survey->uses, reader->key.bytes, reader->key.length);
    SardOperatorUse *use = *slot;
    if (!use) {
        *slot = use = ARENA_NEW(reader->scratch, SardOperatorUse);
        *use = (SardOperatorUse){reader_keep(reader, callee->domain), reader_keep(reader, name),
                                 callee->opset, 0, find_problem(reader->arena, callee, node)};
        LIST_PUSH(reader->scratch, &survey->order, use);
    }
    use->count++;
}

static void survey_tensor(Survey *survey, const TensorProto *proto) {
    if (!proto) return;
    Reader *reader = survey->reader;
    if (proto->data_location == LOCATION_EXTERNAL)
        LIST_PUSH(reader->scratch, &reader->external_tensors, proto);
    Error ignored; // Reading the tensor reports it.
    Tensor tensor;
    if (tensor_describe(proto->data_type, &proto->dims, &tensor, &ignored)) return;
    survey->info->parameter_count += (uint64_t)tensor.count;
    survey->info->parameter_bytes += stored_size(tensor.type, tensor.count);
}

static void survey_sparse(Survey *survey, const SparseTensorProto *proto) {
    if (!proto) return;
    survey_tensor(survey, proto->values);
    survey_tensor(survey, proto->indices);
}

static void survey_graph(Survey *survey, const Map *opsets, const GraphProto *graph);

static void survey_attributes(Survey *survey, const Map *opsets, const AttributeProtos *list) {
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i].g) survey_graph(survey, opsets, list->items[i].g);
        survey_tensor(survey, list->items[i].t);
        survey_sparse(survey, list->items[i].sparse_tensor);
    }
}

static void survey_nodes(Survey *survey, const Map *opsets, const NodeProtos *nodes) {
    survey->reader->work_left += (int64_t)nodes->count * NODE_COST * READINGS;
    for (size_t i = 0; i < nodes->count; i++) {
        const NodeProto *node = &nodes->items[i];
        Callee callee = callee_find(survey->reader, opsets, node);
        if (!callee.function) {
            count_use(survey, &callee, node);
        } else if (!callee.function->surveyed) {
            callee.function->surveyed = true;
            LIST_PUSH(survey->reader->scratch, &survey->waiting, callee.function);
        }
        survey_attributes(survey, opsets, &node->attribute);
    }
}

static void survey_graph(Survey *survey, const Map *opsets, const GraphProto *graph) {
    for (size_t i = 0; i < graph->initializer.count; i++)
        survey_tensor(survey, &graph->initializer.items[i]);
    for (size_t i = 0; i < graph->sparse_initializer.count; i++)
        survey_sparse(survey, &graph->sparse_initializer.items[i]);
    survey_nodes(survey, opsets, &graph->node);
}

static Status index_functions(Reader *reader) {
    for (size_t i = 0; i < reader->proto.functions.count; i++) {
        const FunctionProto *proto = &reader->proto.functions.items[i];
        LocalFunction *function = ARENA_NEW(reader->scratch, LocalFunction);
        function->proto = proto;
        index_opsets(reader->scratch, &proto->opset_import, &function->opsets);
        const Text *key =
            make_key(reader, plain_domain(proto->domain), proto->name, proto->overload);
        void **slot = map_insert(reader->scratch, &reader->functions, key->bytes, key->length);
        REQUIRE(!*slot, reader->error, "the model defines the function '%s' of domain '%s' twice",
                proto->name, proto->domain);
        *slot = function;
    }
    return SARD_OK;
}

Status reader_survey(Reader *reader, SardModelInfo *info) {
    index_opsets(reader->scratch, &reader->proto.opset_import, &reader->opsets);
    TRY(index_functions(reader));
    reader->work_left = FREE_WORK + (int64_t)reader->bytes.length * READINGS;

    Survey survey = {.reader = reader, .info = info};
    survey_graph(&survey, &reader->opsets, reader->proto.graph);
    for (size_t i = 0; i < survey.waiting.count; i++) {
        const LocalFunction *function = survey.waiting.items[i];
        survey_attributes(&survey, &function->opsets, &function->proto->attribute_proto);
        survey_nodes(&survey, &function->opsets, &function->proto->node);
    }
    SardOperatorUse *uses = ARENA_ARRAY(reader->arena, SardOperatorUse, survey.order.count);
    for (size_t i = 0; i < survey.order.count; i++) uses[i] = *survey.order.items[i];
    info->operators = uses;
    info->operator_count = survey.order.count;
    return SARD_OK;
}

static void warn_of_newer_opsets(const Reader *reader) {
    for (size_t i = 0; i < COUNT_OF(known_opsets); i++) {
        const char *domain = known_opsets[i].domain;
        const int64_t *version = map_get_text(&reader->opsets, domain);
        if (version && *version > known_opsets[i].version)
            log_message(reader->source->log, SARD_LOG_WARNING,
                        "the model declares opset %" PRId64 " of %s, and the newest that Sard "
                        "knows is %" PRId64 "; its operators run as that one defines them",
                        *version, *domain ? domain : "ai.onnx", known_opsets[i].version);
    }
}

Status reader_check_support(const Reader *reader, const SardModelInfo *info) {
    warn_of_newer_opsets(reader);
    Text list = {.arena = reader->scratch};
    size_t count = 0;
    for (size_t i = 0; i < info->operator_count; i++) {
        const SardOperatorUse *use = &info->operators[i];
        if (!use->problem) continue;
        text_format(&list, "\n  %s%s%s (%zu node%s): %s", use->domain, *use->domain ? "." : "",
                    use->name, use->count, use->count == 1 ? "" : "s", use->problem);
        count++;
    }
    if (count == 0) return SARD_OK;
    return error_set(reader->error, SARD_UNSUPPORTED,
                     "the model uses %zu operator%s that Sard cannot run:%s", count,
                     count == 1 ? "" : "s", list.bytes);
}
