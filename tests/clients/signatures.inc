// Compiles only if Sard's slots have the order and signatures of ONNX Runtime's published header.
#include <onnxruntime_c_api.h>
#include <stddef.h>

typedef ORTCHAR_T OrtChar;

#define HAS_TYPE(name, type) __builtin_types_compatible_p(__typeof__(((TABLE *)0)->name), type)
#define IS_NEXT(name) (offsetof(TABLE, name) == (__COUNTER__ - FIRST) * sizeof(void *))

#define RETURNS(type, name, ...) \
    _Static_assert(IS_NEXT(name) && HAS_TYPE(name, type (*)(__VA_ARGS__)), #name);
#define STATUS(name, ...) RETURNS(OrtStatus *, name, __VA_ARGS__)
#define SILENT(name) _Static_assert(IS_NEXT(name), #name);
#define MISSING(name) SILENT(name)
#define NO_EFFECT(name) SILENT(name)

#define TABLE OrtApi
#define FIRST 0
#include "ort/slots.inc"
_Static_assert(sizeof(OrtApi) == __COUNTER__ * sizeof(void *), "OrtApi has more slots");
#undef TABLE
#undef FIRST

enum { FIRST = __COUNTER__ + 1 };
#define TABLE OrtCompileApi
#include "ort/compile_slots.inc"
_Static_assert(sizeof(TABLE) == (__COUNTER__ - FIRST) * sizeof(void *), "OrtCompileApi has more");
