// Libraries of custom operators that were written for ONNX Runtime, for a binding that otherwise
// uses sard.h. It must link this folder and Sard into one module, so that they share their values.
#ifndef SARD_ORT_OPERATOR_LIBRARY_H
#define SARD_ORT_OPERATOR_LIBRARY_H

#include "sard.h"

// The operators that a library has registered.
typedef struct OrtSessionOptions OperatorLibrary;

// *library is NULL on failure. The file itself stays loaded for good, so engines outlive a close.
SardStatus operator_library_open(const char *path, OperatorLibrary **library, SardError *error);
void operator_library_close(OperatorLibrary *library);

SardStatus operator_library_add(const OperatorLibrary *library, SardOptions *options,
                                SardError *error);

#endif
