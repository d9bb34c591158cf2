// Every option's name, Sard's and ONNX Runtime's, and how its value is read.
#include "runtime/api.h"
#include "runtime/options.h"

#include <inttypes.h>
#include <string.h>

typedef struct Option Option;

// `name` is the whole name as it was given, and both texts last as long as the options.
typedef Status (*Parser)(SardOptions *options, const Option *option, const char *name,
                         const char *value, Error *error);

struct Option {
    const char *name; // One that ends with a dot is a prefix.
    Parser parse;
    size_t offset;
    const char *const *choices; // Then NULL.
};

static void *member_of(SardOptions *options, const Option *option) {
    return (char *)options + option->offset;
}

static Status read_number(const char *value, uint64_t most, uint64_t *number, Error *error) {
    REQUIRE_ARGUMENT(*value && !value[strspn(value, "0123456789")], error,
                     "expected a whole number that is not negative");
    for (*number = 0; *value; value++) {
        unsigned digit = (unsigned)(*value - '0');
        REQUIRE_ARGUMENT(*number <= (most - digit) / 10, error, "expected at most %" PRIu64, most);
        *number = 10 * *number + digit;
    }
    return SARD_OK;
}

static Status read_count(const char *value, int64_t *count, Error *error) {
    uint64_t number;
    TRY(read_number(value, INT64_MAX, &number, error));
    *count = (int64_t)number;
    return SARD_OK;
}

static Status parse_count(SardOptions *options, const Option *option, const char *name,
                          const char *value, Error *error) {
    (void)name;
    return read_count(value, member_of(options, option), error);
}

static Status parse_text(SardOptions *options, const Option *option, const char *name,
                         const char *value, Error *error) {
    (void)name, (void)error;
    *(const char **)member_of(options, option) = *value ? value : NULL;
    return SARD_OK;
}

static Status parse_choice(SardOptions *options, const Option *option, const char *name,
                           const char *value, Error *error) {
    (void)name;
    for (int i = 0; option->choices[i]; i++)
        if (text_equal(option->choices[i], value)) {
            *(int *)member_of(options, option) = i;
            return SARD_OK;
        }
    error_format(error, SARD_INVALID_ARGUMENT, "expected one of ");
    for (int i = 0; option->choices[i]; i++)
        error_append(error, "%s%s", i ? ", " : "", option->choices[i]);
    return error->code;
}

// Python's provider options arrive as "True" and "False".
static Status read_flag(const char *value, bool *flag, Error *error) {
    static const char *const words[] = {"0", "1", "false", "true", "False", "True"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (text_equal(words[i], value)) {
            *flag = i % 2;
            return SARD_OK;
        }
    return error_set(error, SARD_INVALID_ARGUMENT, "expected 0 or 1");
}

static Status parse_flag(SardOptions *options, const Option *option, const char *name,
                         const char *value, Error *error) {
    (void)name;
    return read_flag(value, member_of(options, option), error);
}

static Status parse_device(SardOptions *options, const Option *option, const char *name,
                           const char *value, Error *error) {
    (void)option, (void)name;
    // A device_id may have come first.
    int64_t index = options->device.kind == SARD_CPU ? options->device.index : 0;
    bool is_cuda = text_equal(value, "cuda") ||
                   (text_starts_with(value, "cuda:") && !read_count(value + 5, &index, error));
    REQUIRE_ARGUMENT((is_cuda && index <= INT16_MAX) || text_equal(value, "cpu"), error,
                     "expected cpu, cuda or cuda:N");
    options->device = (SardDevice){is_cuda ? SARD_CUDA : SARD_CPU, (int)index};
    options->names_device = true;
    return SARD_OK;
}

static Status parse_cache(SardOptions *options, const Option *option, const char *name,
                          const char *value, Error *error) {
    options->saving.caches = *value;
    return parse_text(options, option, name, value, error);
}

static Status parse_shapes(SardOptions *options, const Option *option, const char *name,
                           const char *value, Error *error) {
    TRY(profile_check_text(&options->arena, value, error));
    return parse_text(options, option, name, value, error);
}

static Status parse_override(SardOptions *options, const Option *option, const char *name,
                             const char *value, Error *error) {
    DimOverride override = {.name = name + strlen(option->name)};
    REQUIRE_ARGUMENT(*override.name, error, "expected a dimension's name after the dot");
    TRY(read_count(value, &override.size, error));
    for (size_t i = 0; i < options->overrides.count; i++)
        if (text_equal(options->overrides.items[i].name, override.name)) {
            options->overrides.items[i] = override;
            return SARD_OK;
        }
    LIST_PUSH(&options->arena, &options->overrides, override);
    return SARD_OK;
}

static Status parse_architecture(SardOptions *options, const Option *option, const char *name,
                                 const char *value, Error *error) {
    (void)option, (void)name;
    int64_t number = 0;
    REQUIRE_ARGUMENT(text_starts_with(value, "sm_") && !read_count(value + 3, &number, error) &&
                         number > 0 && number < 1000,
                     error, "expected a name such as sm_90");
    options->cuda.architecture = (int)number;
    return SARD_OK;
}

// An address or a size, which may be beyond int64: ONNX Runtime's "no limit" is SIZE_MAX.
static Status parse_word(SardOptions *options, const Option *option, const char *name,
                         const char *value, Error *error) {
    (void)name;
    uint64_t number;
    TRY(read_number(value, UINT64_MAX, &number, error));
    uintptr_t word = (uintptr_t)number == number ? (uintptr_t)number : UINTPTR_MAX;
    memcpy(member_of(options, option), &word, sizeof word);
    return SARD_OK;
}

static Status parse_device_index(SardOptions *options, const Option *option, const char *name,
                                 const char *value, Error *error) {
    (void)option, (void)name;
    int64_t index;
    TRY(read_count(value, &index, error));
    options->device.index = (int)minimum(index, INT16_MAX);
    return SARD_OK;
}

// A flag that allows the one precision which its name holds.
static Status parse_precision_flag(SardOptions *options, const Option *option, const char *name,
                                   const char *value, Error *error) {
    (void)option;
    Precision named = strstr(name, "bf16") ? PRECISION_BF16 : PRECISION_FP16;
    bool is_set;
    TRY(read_flag(value, &is_set, error));
    if (is_set) options->precision = named;
    else if (options->precision == named) options->precision = PRECISION_FP32;
    return SARD_OK;
}

// For ONNX Runtime's settings that steer machinery which Sard does not have. None changes an
// answer, and the manual lists them.
static Status without_effect(SardOptions *options, const Option *option, const char *name,
                             const char *value, Error *error) {
    (void)options, (void)option, (void)name, (void)value, (void)error;
    return SARD_OK;
}

#define MEMBER(name) .offset = offsetof(SardOptions, name)
#define CHOICES(...) \
    .choices = (const char *const[]) { __VA_ARGS__, NULL }

static const Option table[] = {
    {"threads", parse_count, MEMBER(threads)},
    {"memory_limit", parse_word, MEMBER(memory_limit)},
    {"device", parse_device, MEMBER(device)},
    {"precision", parse_choice, MEMBER(precision), CHOICES("fp32", "fp16", "bf16")},
    {"optimization", parse_choice, MEMBER(optimization), CHOICES("none", "basic", "all")},
    {"kernels", parse_choice, MEMBER(kernels), CHOICES("tuned", "reference")},
    {"seed", parse_count, MEMBER(seed)},
    {"instruction_set", parse_text, MEMBER(instruction_set)},
    {"disabled_rules", parse_text, MEMBER(disabled_rules)},
    {"optimized_model_path", parse_text, MEMBER(optimized_model_path)},
    {"external_data_folder", parse_text, MEMBER(external_data_folder)},
    {"dim.", parse_override, MEMBER(overrides)},
    {"shapes_min", parse_shapes, MEMBER(shapes[PROFILE_MIN])},
    {"shapes_opt", parse_shapes, MEMBER(shapes[PROFILE_OPT])},
    {"shapes_max", parse_shapes, MEMBER(shapes[PROFILE_MAX])},

    // Engine files, under Sard's names and then under ONNX Runtime's.
    {"engine_cache", parse_cache, MEMBER(saving.cache_folder)},
    {"embed_engine", parse_flag, MEMBER(saving.embeds)},
    {"strict_engine", parse_flag, MEMBER(saving.is_strict)},
    {"trust_engine_path", parse_flag, MEMBER(saving.trusts_path)},
    {"recompile_engine", parse_flag, MEMBER(saving.recompiles)},
    {.name = "arch", .parse = parse_architecture},
    {"ep.context_enable", parse_flag, MEMBER(saving.is_wanted)},
    {"ep.context_embed_mode", parse_flag, MEMBER(saving.embeds)},
    {"ep.context_file_path", parse_text, MEMBER(saving.path)},
    {"ep.context_node_name_prefix", parse_text, MEMBER(saving.node_prefix)},
    {.name = "ep.context_model_external_initializers_file_name", .parse = without_effect},
    {.name = "ep.share_ep_contexts", .parse = without_effect},
    {.name = "ep.stop_share_ep_contexts", .parse = without_effect},
    {"trt_dump_ep_context_model", parse_flag, MEMBER(saving.is_wanted)},
    {"trt_ep_context_embed_mode", parse_flag, MEMBER(saving.embeds)},
    {"trt_ep_context_file_path", parse_text, MEMBER(saving.path)},
    {"trt_ep_context_compute_capability_enable", parse_flag, MEMBER(saving.is_strict)},
    {"trt_engine_cache_enable", parse_flag, MEMBER(saving.caches)},
    {"trt_engine_cache_path", parse_text, MEMBER(saving.cache_folder)},
    {"trt_engine_cache_prefix", parse_text, MEMBER(saving.cache_prefix)},

    // The GPU, under Sard's names and then under those of ONNX Runtime's providers.
    {"tf32", parse_flag, MEMBER(cuda.tf32)},
    {"cuda_graphs", parse_flag, MEMBER(cuda.graphs)},
    {"cuda_stream", parse_word, MEMBER(cuda.stream)},
    {"cuda_asynchronous", parse_flag, MEMBER(cuda.asynchronous)},
    {"gpu_products", parse_choice, MEMBER(cuda.way), .choices = way_names},
    {"gpu_cache", parse_text, MEMBER(cuda.cache_folder)},
    {"gpu_mem_limit", parse_word, MEMBER(cuda.memory_limit)},
    {.name = "device_id", .parse = parse_device_index},
    {"use_tf32", parse_flag, MEMBER(cuda.tf32)},
    {"enable_cuda_graph", parse_flag, MEMBER(cuda.graphs)},
    {"trt_cuda_graph_enable", parse_flag, MEMBER(cuda.graphs)},
    {"user_compute_stream", parse_word, MEMBER(cuda.stream)},
    {"trt_timing_cache_path", parse_text, MEMBER(cuda.cache_folder)},
    {.name = "trt_fp16_enable", .parse = parse_precision_flag},
    {.name = "trt_bf16_enable", .parse = parse_precision_flag},
    {.name = "has_user_compute_stream", .parse = without_effect},
    {.name = "arena_extend_strategy", .parse = without_effect},
    {.name = "cudnn_conv_algo_search", .parse = without_effect},
    {.name = "cudnn_conv_use_max_workspace", .parse = without_effect},
    {.name = "cudnn_conv1d_pad_to_nc1d", .parse = without_effect},
    {.name = "do_copy_in_default_stream", .parse = without_effect},
    {.name = "prefer_nhwc", .parse = without_effect},
    {.name = "tunable_op_enable", .parse = without_effect},
    {.name = "tunable_op_tuning_enable", .parse = without_effect},
    {.name = "trt_max_workspace_size", .parse = without_effect},
    {.name = "trt_builder_optimization_level", .parse = without_effect},
    {.name = "trt_timing_cache_enable", .parse = without_effect},
    {.name = "trt_force_timing_cache", .parse = without_effect},
    {.name = "trt_layer_norm_fp32_fallback", .parse = without_effect},
    {"trt_profile_min_shapes", parse_shapes, MEMBER(shapes[PROFILE_MIN])},
    {"trt_profile_opt_shapes", parse_shapes, MEMBER(shapes[PROFILE_OPT])},
    {"trt_profile_max_shapes", parse_shapes, MEMBER(shapes[PROFILE_MAX])},

    // ONNX Runtime's session keys.
    {"session.model_external_initializers_file_folder_path", parse_text,
     MEMBER(external_data_folder)},
    {.name = "session.intra_op.allow_spinning", .parse = without_effect},
    {.name = "session.inter_op.allow_spinning", .parse = without_effect},
    {.name = "session.force_spinning_stop", .parse = without_effect},
    {.name = "session.dynamic_block_base", .parse = without_effect},
    {.name = "session.disable_prepacking", .parse = without_effect},
    {.name = "session.use_env_allocators", .parse = without_effect},
    {.name = "session.use_device_allocator_for_initializers", .parse = without_effect},
    {.name = "session.x64quantprecision", .parse = without_effect},
    {.name = "optimization.enable_gelu_approximation", .parse = without_effect},
};

static const Option *find_option(const char *name) {
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        const char *known = table[i].name;
        bool is_prefix = known[strlen(known) - 1] == '.';
        if (is_prefix ? text_starts_with(name, known) : text_equal(name, known)) return &table[i];
    }
    return NULL;
}

Status options_set(SardOptions *options, const char *name, const char *value, Error *error) {
    REQUIRE_ARGUMENT(options && name && value, error,
                     "the options, name and value may not be NULL");
    const Option *option = find_option(name);
    if (!option) return error_set(error, SARD_UNSUPPORTED, "Sard has no option '%s'", name);
    Setting setting = {arena_text(&options->arena, name, strlen(name)),
                       arena_text(&options->arena, value, strlen(value))};
    LIST_PUSH(&options->arena, &options->given, setting);
    if (!option->parse(options, option, setting.name, setting.value, error)) return SARD_OK;
    options->given.count--;
    return error_prefix(error, "option '%s' is '%s', ", name, value);
}
