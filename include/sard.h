// Sard: a runtime for ONNX models. This header is the whole C interface.
//
// Conventions that hold throughout:
// - A function that can fail returns a SardStatus and describes the failure in *error, which may be
//   NULL. An object that it would have created is set to NULL.
// - Text is UTF-8, unless a model's is not. No argument is kept unless its description says so.
// - Freeing NULL does nothing. Elsewhere a pointer may be NULL only where its description says so.
// - Later versions may add members to an enum, and append fields to the structs that say so. All
//   other structs are fixed for good.
// - The library never prints, exits or aborts.
#ifndef SARD_H
#define SARD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(_WIN32) && defined(SARD_BUILDING)
#define SARD_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define SARD_API __attribute__((visibility("default")))
#else
#define SARD_API
#endif

#define SARD_VERSION "0.1.0"

// The version of the library in use, which may be newer than SARD_VERSION.
SARD_API const char *sard_version(void);

// ---- Errors ------------------------------------------------------------------------------------

typedef enum {
    SARD_OK = 0,
    SARD_INVALID_ARGUMENT = 1, // An argument, option or input is wrong.
    SARD_NO_SUCH_FILE = 2,
    SARD_FILE_ERROR = 3,    // A file could not be read or written.
    SARD_INVALID_FILE = 4,  // The bytes are not an ONNX model or an engine.
    SARD_INVALID_MODEL = 5, // The model breaks a rule of ONNX.
    SARD_UNSUPPORTED = 6,   // The model or request is valid, but beyond Sard.
    SARD_NO_MEMORY = 7,
    SARD_DEVICE_ERROR = 8, // A device or its libraries are missing or failed.
    SARD_CANCELLED = 9,
} SardStatus;

typedef struct {
    SardStatus code;
    char message[4096]; // What went wrong and where. Its wording may change in any version.
} SardError;

// ---- Types -------------------------------------------------------------------------------------

#define SARD_MAX_RANK 12

// Numbered as in ONNX. In memory a bool, and each type narrower than a byte, takes one byte per
// element (the value in its low bits), and a string element is a SardString.
typedef enum {
    SARD_UNDEFINED = 0,
    SARD_FLOAT32 = 1,
    SARD_UINT8 = 2,
    SARD_INT8 = 3,
    SARD_UINT16 = 4,
    SARD_INT16 = 5,
    SARD_INT32 = 6,
    SARD_INT64 = 7,
    SARD_STRING = 8,
    SARD_BOOL = 9,
    SARD_FLOAT16 = 10,
    SARD_FLOAT64 = 11,
    SARD_UINT32 = 12,
    SARD_UINT64 = 13,
    SARD_COMPLEX64 = 14,
    SARD_COMPLEX128 = 15,
    SARD_BFLOAT16 = 16,
    SARD_FLOAT8_E4M3FN = 17,
    SARD_FLOAT8_E4M3FNUZ = 18,
    SARD_FLOAT8_E5M2 = 19,
    SARD_FLOAT8_E5M2FNUZ = 20,
    SARD_UINT4 = 21,
    SARD_INT4 = 22,
    SARD_FLOAT4_E2M1 = 23,
    SARD_FLOAT8_E8M0 = 24,
    SARD_UINT2 = 25,
    SARD_INT2 = 26,
    SARD_FLOAT6_E2M3 = 27,
    SARD_FLOAT6_E3M2 = 28,
} SardElementType;

// Text of a given length. It may hold NUL bytes and need not end with one.
typedef struct {
    const char *bytes;
    size_t length;
} SardString;

// ONNX's name for the type ("float", "int64") and the bytes that an element takes. NULL and 0 for a
// number that names no type.
SARD_API const char *sard_element_name(SardElementType type);
SARD_API size_t sard_element_size(SardElementType type);

typedef enum { SARD_TENSOR, SARD_SEQUENCE, SARD_MAP, SARD_OPTIONAL } SardKind;

// What a model declares of an input or output. Later versions may append fields.
typedef struct SardType {
    SardKind kind;
    SardElementType element;      // A tensor's elements, or a map's keys.
    int rank;                     // A tensor's, or -1 if it is not declared.
    const int64_t *dims;          // -1 where the size is dynamic.
    const char *const *dim_names; // "" where a dimension has no name.
    const struct SardType *item;  // What a sequence or optional holds, or a map's values.
} SardType;

typedef enum { SARD_CPU, SARD_CUDA } SardDeviceKind;

// Where memory lives. All zeros means the CPU.
typedef struct {
    SardDeviceKind kind;
    int index;
} SardDevice;

// ---- Values ------------------------------------------------------------------------------------

// A tensor, sequence, map or optional. Values are reference-counted and independent of any engine.
// Any number of threads may read one at once.
typedef struct SardValue SardValue;

// Describes a tensor's memory.
typedef struct {
    SardElementType type;
    int rank;
    const int64_t *dims;
    const int64_t *strides; // In elements. NULL means dense, with the last axis fastest.
    void *data;             // Aligned to the element's size. May be NULL if there is no element.
    SardDevice device;
} SardTensor;

// Creates a tensor. If tensor->data is set, the value uses that memory without copying it, and the
// caller keeps it valid until the value is freed. Otherwise the value gets dense memory of its own,
// uninitialised for numbers and empty for strings. Sard never hands back a value that refers to the
// caller's memory.
SARD_API SardStatus sard_tensor_create(const SardTensor *tensor, SardValue **value,
                                       SardError *error);

// Describes a tensor value, with strides always set; false if the value is of another kind. The
// pointers last as long as the value.
SARD_API bool sard_tensor_describe(const SardValue *value, SardTensor *tensor);

// Copies the elements between two tensors of one type and shape, whatever their strides and
// devices.
SARD_API SardStatus sard_tensor_copy(const SardValue *source, SardValue *target, SardError *error);

// Gives one element of a string tensor a new length, and returns its bytes for the caller to fill.
// The tensor must own its memory. An element that does not grow keeps its bytes and its address.
SARD_API SardStatus sard_tensor_resize_string(SardValue *value, size_t index, size_t length,
                                              char **bytes, SardError *error);

// Creates a sequence of any number of items, an optional of none or one, or a map of two: a tensor
// of keys and a tensor of as many values. The container shares the items and keeps them alive.
SARD_API SardStatus sard_container_create(SardKind kind, SardValue *const *items, size_t count,
                                          SardValue **value, SardError *error);

// A container's items, which last as long as it does. A tensor has none.
SARD_API SardValue *const *sard_container_items(const SardValue *value, size_t *count);

SARD_API SardKind sard_value_kind(const SardValue *value);

// Takes one more reference, and returns the value. Each reference is given up by sard_value_free.
SARD_API SardValue *sard_value_retain(SardValue *value);
SARD_API void sard_value_free(SardValue *value);

// ---- Options -----------------------------------------------------------------------------------

// Settings for loading a model. One thread at a time may change them.
typedef struct SardOptions SardOptions;

SARD_API SardStatus sard_options_create(SardOptions **options, SardError *error);
SARD_API SardStatus sard_options_copy(const SardOptions *options, SardOptions **copy,
                                      SardError *error);
SARD_API void sard_options_free(SardOptions *options);

// Sets an option by name, such as "threads" to "4"; docs/options.md lists them. ONNX Runtime's
// session keys and provider options are understood under their own names. An unknown name is
// SARD_UNSUPPORTED. A bad value is SARD_INVALID_ARGUMENT, here or else when a model is loaded.
SARD_API SardStatus sard_options_set(SardOptions *options, const char *name, const char *value,
                                     SardError *error);

typedef enum { SARD_LOG_DETAIL, SARD_LOG_INFO, SARD_LOG_WARNING } SardLogLevel;
typedef void (*SardLogger)(void *user, SardLogLevel level, const char *message);

// Receives messages from engines loaded with these options, on whichever thread has them, for as
// long as those engines live. Without a logger the messages are dropped.
SARD_API void sard_options_set_logger(SardOptions *options, SardLogger logger, void *user);

// Replaces the model's initializer of that name, whose own data is then never read. The value is a
// dense tensor on the CPU, of the same type and shape. The options keep a reference to it, and an
// engine makes its own copy.
SARD_API SardStatus sard_options_add_initializer(SardOptions *options, const char *name,
                                                 SardValue *value, SardError *error);

// Gives the contents of a file that the model's external data names. The bytes are not copied, and
// must last until each load with these options has returned.
SARD_API SardStatus sard_options_add_file(SardOptions *options, const char *location,
                                          const void *bytes, size_t size, SardError *error);

// ---- Custom operators --------------------------------------------------------------------------

typedef enum {
    SARD_ATTRIBUTE_INTEGER,
    SARD_ATTRIBUTE_NUMBER,
    SARD_ATTRIBUTE_TEXT,
    SARD_ATTRIBUTE_INTEGERS,
    SARD_ATTRIBUTE_NUMBERS,
    SARD_ATTRIBUTE_TEXTS,
    SARD_ATTRIBUTE_TENSOR,
} SardAttributeKind;

// An attribute, whose value is in the member that its kind names.
typedef struct {
    const char *name;
    SardAttributeKind kind;
    bool required; // Otherwise the value in the operator's definition is the default.
    int64_t integer;
    float number;
    SardString text;
    struct {
        const int64_t *items;
        size_t count;
    } integers;
    struct {
        const float *items;
        size_t count;
    } numbers;
    struct {
        const SardString *items;
        size_t count;
    } texts;
    const SardValue *tensor; // It has no default but NULL.
} SardAttribute;

// One node of a custom operator. Its name and attributes last as long as the engine, and their
// texts end with a NUL. Later versions may append fields.
typedef struct {
    void *user;
    void *state;                     // What `prepare` made for this node.
    const char *node;                // Its name.
    const SardAttribute *attributes; // The definition's in its order, then an open node's others.
    size_t attribute_count;
    const SardTensor *inputs; // One that is left out has the type SARD_UNDEFINED.
    size_t input_count, output_count;
} SardCall;

typedef struct {
    SardElementType type;
    int rank;
    int64_t *dims; // Has room for SARD_MAX_RANK.
} SardShape;

// It has either `run` or `evaluate`. These and `shape` may be called on several threads at once. A
// function that fails writes error->message.
typedef struct {
    size_t size; // Set to sizeof(SardOperator), so that later versions can append fields.
    const char *domain;
    const char *name;
    size_t input_count;
    size_t optional_input_count; // How many of the last inputs may be left out.
    size_t output_count;
    const SardAttribute *attributes; // A node with any other attribute is refused.
    size_t attribute_count;
    bool is_open; // Then a node may have any further attributes, and any counts up to 24.

    // Optional. The first is called for each node while the model loads, before any other, with
    // inputs as for `shape`. The second is given each state that is not NULL, when the engine ends.
    SardStatus (*prepare)(const SardCall *call, void **state, SardError *error);
    void (*release)(void *state);

    // Fills in each output's shape from the inputs' shapes, without their data. It is called for
    // each new set of shapes, and also while the model loads, when a size or a rank may still be
    // -1: then only the types and ranks that it gives count. NULL makes each output like the first
    // input.
    SardStatus (*shape)(const SardCall *call, SardShape *outputs, SardError *error);

    // Fills the outputs, unless all are empty. Every tensor is dense and on the CPU. The bytes of
    // a string output must last until the run ends.
    SardStatus (*run)(const SardCall *call, const SardTensor *outputs, SardError *error);

    // For outputs whose shapes depend on data: sets each to a new tensor, which Sard then owns,
    // even after a failure. Of what `shape` gives, only the types count.
    SardStatus (*evaluate)(const SardCall *call, SardValue **outputs, SardError *error);

    void *user; // Like the functions, it is kept for as long as the options and their engines.
} SardOperator;

// Lets the models that are loaded with these options use the operator, in every opset.
SARD_API SardStatus sard_options_add_operator(SardOptions *options, const SardOperator *definition,
                                              SardError *error);

// ---- Models ------------------------------------------------------------------------------------

typedef struct {
    const char *name;
    const char *type_name; // As ONNX writes it: "tensor(float)", "seq(map(int64,tensor(float)))".
    const SardType *type;
    bool has_default; // An input that may be left out, since the model holds a value for it.
} SardPort;

typedef struct {
    const char *key;
    const char *value;
} SardProperty;

typedef struct {
    const char *domain; // "" for ONNX's own.
    const char *name;
    int64_t opset;       // INT32_MAX if the model names none for the domain.
    size_t count;        // Nodes that use it, in subgraphs and functions too.
    const char *problem; // Why Sard cannot run it, or NULL.
} SardOperatorUse;

// What a model says of itself. Later versions may append fields. Absent text is "".
typedef struct {
    const SardPort *inputs; // Those with a default come last.
    size_t input_count;
    const SardPort *outputs;
    size_t output_count;
    const SardOperatorUse *operators;
    size_t operator_count;
    const SardProperty *metadata;
    size_t metadata_count;
    const char *producer_name;
    const char *producer_version;
    const char *domain;
    const char *description;
    const char *graph_name;
    const char *graph_description;
    int64_t model_version; // INT64_MAX if it is not set.
    uint64_t parameter_count;
    uint64_t parameter_bytes;
    const SardProperty *engine_facts; // How a saved engine was built. NULL for any other model.
    size_t engine_fact_count;
} SardModelInfo;

// Describes a model without compiling it, so it also works for one that Sard cannot run. options
// may be NULL.
SARD_API SardStatus sard_model_inspect(const char *path, const SardOptions *options,
                                       SardModelInfo **info, SardError *error);
SARD_API void sard_model_info_free(SardModelInfo *info);

// Saves a model as an engine file, which loads like a model but much sooner; see docs/engines.md.
// An output that ends with ".sard" is the bare engine, any other is an ONNX model that wraps it,
// and NULL means NAME_ctx.onnx beside the model. Compiling for a GPU needs none. options may be
// NULL.
SARD_API SardStatus sard_model_compile(const char *path, const SardOptions *options,
                                       const char *output, SardError *error);

// ---- Engines -----------------------------------------------------------------------------------

// A model compiled for a device. Any number of threads may use one at once.
typedef struct SardEngine SardEngine;

// Loads a model or a saved engine, from a file or from memory. options may be NULL.
SARD_API SardStatus sard_engine_load(const char *path, const SardOptions *options,
                                     SardEngine **engine, SardError *error);
SARD_API SardStatus sard_engine_load_bytes(const void *bytes, size_t size,
                                           const SardOptions *options, SardEngine **engine,
                                           SardError *error);

// Engines are reference-counted like values. A run in flight holds a reference of its own.
SARD_API SardEngine *sard_engine_retain(SardEngine *engine);
SARD_API void sard_engine_free(SardEngine *engine);

// Lasts as long as the engine.
SARD_API const SardModelInfo *sard_engine_info(const SardEngine *engine);

// The device that the engine computes on.
SARD_API SardDevice sard_engine_device(const SardEngine *engine);

// Reports each of the engine's running totals, such as "graph_replays". docs/gpu.md lists them; an
// engine on the CPU has none yet.
typedef void (*SardCounterReport)(void *user, const char *name, uint64_t count);
SARD_API void sard_engine_counters(const SardEngine *engine, SardCounterReport report, void *user);

// Finds an input's or output's position. For an unknown name, the error lists the model's.
SARD_API SardStatus sard_engine_find_input(const SardEngine *engine, const char *name,
                                           size_t *index, SardError *error);
SARD_API SardStatus sard_engine_find_output(const SardEngine *engine, const char *name,
                                            size_t *index, SardError *error);

// ---- Running -----------------------------------------------------------------------------------

// One finished step of a run. It is valid during the observer's call alone. Later versions may
// append fields, and may run other steps under other names.
typedef struct {
    const char *node;      // The node's name.
    const char *operation; // Its operator, with what was fused into it: "Conv+Add+Relu".
    const char *kernel;    // The code that ran. Plain, untuned code is called "reference".
    SardDevice device;
    uint64_t nanoseconds;
    uint64_t operations;      // Floating-point or integer operations, where they are counted.
    uint64_t bytes;           // The size of the tensors read and written.
    uint64_t workspace_bytes; // The memory for intermediate values that the step's plan holds.
    // The model's names for the node's inputs and outputs. A value that the model does not have is
    // "#" and a number, and one that is left out is "". A view takes no step, so an input that is
    // one is named after the value that it views.
    const char *const *input_names;
    size_t input_count;
    const char *const *output_names;
    size_t output_count;
    const SardValue *result; // The first output, or NULL if the step only prepares for the next.
    // In a run without an observer, the steps that share this number are replayed as one CUDA
    // graph. Zero means that the step is in none.
    size_t graph;
} SardStep;

typedef void (*SardObserver)(void *user, const SardStep *step);

typedef struct {
    size_t size; // Set to sizeof(SardRunOptions), so that later versions can append fields.

    // Zero means the default in each field below.
    const volatile int *cancel; // Once it is non-zero, the run ends with SARD_CANCELLED.
    SardObserver observer;      // Called after each step, on the calling thread.
    void *observer_user;
    const SardDevice *output_devices; // Where to create each output. The default is the CPU.

    // Lends GPU memory for intermediate values, aligned to 256 bytes, in place of the engine's own.
    // It may be called once for each segment of the model, and NULL means that there is none. The
    // memory must last until the run's work on the stream is done.
    void *(*allocate_workspace)(void *user, size_t size);
    void *workspace_user;
} SardRunOptions;

// Runs the model. inputs and outputs have one entry for each port of sard_engine_info, in its
// order.
//
// An input may be NULL if it has a default or is optional. An output that is NULL receives a new
// value, which the caller frees. Any other output is filled in place, and must be a tensor of the
// right type and shape. It may be an input's memory, but not another output's. Repeating such a run
// allocates no memory, unless the model has strings, containers, subgraphs or operators whose sizes
// depend on data. On failure no new value is returned. options may be NULL.
SARD_API SardStatus sard_run(SardEngine *engine, SardValue *const *inputs, SardValue **outputs,
                             const SardRunOptions *options, SardError *error);

// ---- The machine -------------------------------------------------------------------------------

// It is valid during the report alone, and later versions may append fields.
typedef struct {
    const char *name;   // "instruction set", "threads", "cuDNN".
    const char *value;  // What was found.
    const char *advice; // What to do if it is missing or too old, or NULL if all is well.
} SardFinding;

// Reports what the machine offers for a device, and whether engines can use it. report may be NULL.
SARD_API bool sard_probe(SardDeviceKind kind,
                         void (*report)(void *user, const SardFinding *finding), void *user);

#ifdef __cplusplus
}
#endif

#endif
