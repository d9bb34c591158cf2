// A library of custom operators registers them with session options, which here hold nothing else.
#include "operator_library.h"

#include "internal.h"

SardStatus operator_library_open(const char *path, OperatorLibrary **library, SardError *error) {
    *library = NULL;
    OrtStatus *status = CreateSessionOptions(library);
    if (!status) status = RegisterCustomOpsLibrary(*library, path, &(void *){NULL});
    if (!status) return SARD_OK;
    operator_library_close(*library);
    *library = NULL;
    return status_to_error(status, SARD_FILE_ERROR, error);
}

void operator_library_close(OperatorLibrary *library) { ReleaseSessionOptions(library); }

SardStatus operator_library_add(const OperatorLibrary *library, SardOptions *options,
                                SardError *error) {
    return status_to_error(additions_translate(library->additions, options), SARD_INVALID_ARGUMENT,
                           error);
}
