// Making, converting, reading and writing tensors. Each function that returns a value returns a
// new one, which is dense and on the host.
#ifndef SARD_CLI_TENSOR_H
#define SARD_CLI_TENSOR_H

#include "support.h"

enum { MOST_AXES = 64 };

typedef struct {
    int rank;
    int64_t dims[MOST_AXES];
} Shape;

// ---- tensor.c ----

SardValue *tensor_new(SardElementType type, int rank, const int64_t *dims);
SardValue *tensor_clone(const SardValue *value);
SardTensor tensor_of(const SardValue *value);
size_t element_count(const SardTensor *tensor);
void tensor_set_string(SardValue *value, size_t index, SardString string);

// Includes bool.
bool is_integer(SardElementType type);
bool is_complex(SardElementType type);

// The type that holds every value of the given one: float64, int64, uint64, or itself.
SardElementType widest_like(SardElementType type);

// ---- convert.c ----

// A complex number and its two parts, along one more axis, count as each other's casts.
SardValue *tensor_cast(const SardValue *value, SardElementType type);

SardValue *read_tensor_proto(const char *path);

// ---- npy.c ----

// Raw elements, which is how numpy saves the types that it lacks, are taken as the expected type.
SardValue *npy_read(const char *path, SardElementType expected);
void npy_write(const char *path, const SardValue *value);

// ---- literal.c ----

// Whether the text is a list or a single value, rather than a file's name.
bool is_literal(const char *text);
SardValue *literal_parse(const char *text, SardElementType type, const char *input_name);

#endif
