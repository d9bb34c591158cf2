// DLPack, the protocol by which array libraries share tensors. The layouts and numbers here are
// those of its version 1.
#include "native.h"

#include <stdlib.h>

enum { DEVICE_CPU = 1, DEVICE_CUDA = 2, DEVICE_CUDA_HOST = 3, DEVICE_CUDA_MANAGED = 13 };

typedef struct {
    void *data;
    int32_t device_type, device_index;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *dims, *strides;
    uint64_t byte_offset;
} Description;

typedef struct Legacy {
    Description description;
    void *context;
    void (*release)(struct Legacy *self);
} Legacy;

typedef struct Versioned {
    uint32_t major, minor;
    void *context;
    void (*release)(struct Versioned *self);
    uint64_t flags;
    Description description;
} Versioned;

static const char LEGACY[] = "dltensor", VERSIONED[] = "dltensor_versioned";

// An element's size tells apart the types that share a code.
static const struct {
    SardElementType type;
    uint8_t code;
} codes[] = {
    {SARD_INT8, 0},
    {SARD_INT16, 0},
    {SARD_INT32, 0},
    {SARD_INT64, 0},
    {SARD_UINT8, 1},
    {SARD_UINT16, 1},
    {SARD_UINT32, 1},
    {SARD_UINT64, 1},
    {SARD_FLOAT16, 2},
    {SARD_FLOAT32, 2},
    {SARD_FLOAT64, 2},
    {SARD_BFLOAT16, 4},
    {SARD_COMPLEX64, 5},
    {SARD_COMPLEX128, 5},
    {SARD_BOOL, 6},
    {SARD_FLOAT8_E4M3FN, 10},
    {SARD_FLOAT8_E4M3FNUZ, 11},
    {SARD_FLOAT8_E5M2, 12},
    {SARD_FLOAT8_E5M2FNUZ, 13},
    {SARD_FLOAT8_E8M0, 14},
};
enum { CODE_COUNT = sizeof codes / sizeof *codes };

// ---- Giving ----

// A consumer may let go on any thread, even after the interpreter has ended.
static void release_exported(void *managed, PyObject *value) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(value);
        PyGILState_Release(state);
    }
    free(managed);
}

static void release_legacy(Legacy *self) { release_exported(self, self->context); }
static void release_versioned(Versioned *self) { release_exported(self, self->context); }

// A consumer renames the capsule, and from then on releases the tensor itself.
static void release_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, LEGACY)) {
        Legacy *managed = PyCapsule_GetPointer(capsule, LEGACY);
        if (managed->release) managed->release(managed);
    } else if (PyCapsule_IsValid(capsule, VERSIONED)) {
        Versioned *managed = PyCapsule_GetPointer(capsule, VERSIONED);
        if (managed->release) managed->release(managed);
    }
}

PyObject *dlpack_export(PyObject *value, PyObject *versioned) {
    SardTensor tensor;
    if (!value_describe(value, &tensor)) return NULL;
    int row = 0;
    while (row < CODE_COUNT && codes[row].type != tensor.type) row++;
    if (row == CODE_COUNT)
        return PyErr_Format(PyExc_BufferError, "DLPack cannot carry a tensor of %s",
                            sard_element_name(tensor.type));
    Description description = {
        .data = tensor.data,
        .device_type = tensor.device.kind == SARD_CUDA ? DEVICE_CUDA : DEVICE_CPU,
        .device_index = tensor.device.index,
        .rank = tensor.rank,
        .code = codes[row].code,
        .bits = (uint8_t)(8 * sard_element_size(tensor.type)),
        .lanes = 1,
        .dims = tensor.dims,
        .strides = tensor.strides,
    };
    void *managed = malloc(sizeof(Versioned));
    if (!managed) return PyErr_NoMemory();
    if (versioned == Py_True)
        *(Versioned *)managed = (Versioned){1, 1, value, release_versioned, 0, description};
    else *(Legacy *)managed = (Legacy){description, value, release_legacy};
    PyObject *capsule =
        PyCapsule_New(managed, versioned == Py_True ? VERSIONED : LEGACY, release_capsule);
    if (capsule) Py_INCREF(value);
    else free(managed);
    return capsule;
}

// ---- Taking ----

static bool read_description(const Description *description, SardTensor *tensor) {
    *tensor = (SardTensor){SARD_UNDEFINED, description->rank, description->dims,
                           description->strides, .data = description->data};
    if (tensor->data) tensor->data = (char *)tensor->data + description->byte_offset;
    for (int row = 0; row < CODE_COUNT; row++)
        if (codes[row].code == description->code && description->lanes == 1 &&
            8 * sard_element_size(codes[row].type) == description->bits)
            tensor->type = codes[row].type;
    int device = description->device_type;
    if (device == DEVICE_CUDA || device == DEVICE_CUDA_MANAGED)
        tensor->device = (SardDevice){SARD_CUDA, description->device_index};
    else if (device != DEVICE_CPU && device != DEVICE_CUDA_HOST)
        PyErr_Format(PyExc_BufferError, "DLPack device type %d is neither the CPU nor CUDA",
                     device);
    if (tensor->type == SARD_UNDEFINED)
        PyErr_Format(PyExc_BufferError, "DLPack type %d of %d bits and %d lanes is not supported",
                     description->code, description->bits, description->lanes);
    return !PyErr_Occurred();
}

PyObject *dlpack_import(PyObject *Py_UNUSED(unused), PyObject *capsule) {
    bool versioned = PyCapsule_IsValid(capsule, VERSIONED);
    if (!versioned && !PyCapsule_IsValid(capsule, LEGACY))
        return PyErr_Format(PyExc_TypeError, "expected an unused DLPack capsule, found %R",
                            capsule);
    const char *name = versioned ? VERSIONED : LEGACY;
    void *managed = PyCapsule_GetPointer(capsule, name);
    if (versioned && ((Versioned *)managed)->major != 1)
        return PyErr_Format(PyExc_BufferError, "the tensor follows DLPack %u, expected version 1",
                            ((Versioned *)managed)->major);
    SardTensor tensor;
    if (!read_description(versioned ? &((Versioned *)managed)->description
                                    : &((Legacy *)managed)->description,
                          &tensor))
        return NULL;

    // The duty to release moves to a private capsule, which the value keeps.
    PyObject *owner = PyCapsule_New(managed, name, release_capsule);
    if (!owner) return NULL;
    PyCapsule_SetName(capsule, versioned ? "used_dltensor_versioned" : "used_dltensor");
    SardValue *value;
    SardError error;
    PyObject *result =
        sard_tensor_create(&tensor, &value, &error) ? NULL : value_adopt(value, owner);
    Py_DECREF(owner);
    return value ? result : raise_error(&error);
}

// ---- Looking ----

// The table of C functions that a library's tensor type may offer.
struct Exchange {
    uint32_t major, minor;
    const void *older, *allocate, *give, *take;
    int (*describe)(void *tensor, Description *description);
};

const Exchange *dlpack_exchange(PyObject *tensor) {
    PyObject *capsule =
        PyObject_GetAttrString((PyObject *)Py_TYPE(tensor), "__dlpack_c_exchange_api__");
    const Exchange *exchange =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    if (exchange && exchange->major == 1 && exchange->describe) return exchange;
    PyErr_Format(PyExc_TypeError, "%R lacks the C interface of DLPack 1", Py_TYPE(tensor));
    return NULL;
}

bool dlpack_describe(const Exchange *exchange, PyObject *object, SardTensor *tensor) {
    Description description;
    return !exchange->describe(object, &description) && read_description(&description, tensor);
}
