// OrtStatus: a code and a message, which the caller releases. NULL is success.
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "internal.h"

struct OrtStatus {
    OrtErrorCode code;
    const char *message; // Follows in the same allocation.
};

static OrtStatus no_memory = {ORT_FAIL, "out of memory"};

OrtStatus *out_of_memory(void) { return &no_memory; }

OrtStatus *CreateStatus(OrtErrorCode code, const char *message) {
    if (!message) message = "";
    size_t size = strlen(message) + 1;
    OrtStatus *status = malloc(sizeof *status + size);
    if (!status) return out_of_memory();
    *status = (OrtStatus){code, memcpy(status + 1, message, size)};
    return status;
}

OrtErrorCode GetErrorCode(const OrtStatus *status) { return status ? status->code : ORT_OK; }

const char *GetErrorMessage(const OrtStatus *status) { return status ? status->message : ""; }

void ReleaseStatus(OrtStatus *status) {
    if (status != &no_memory) free(status);
}

OrtStatus *failure(OrtErrorCode code, const char *pattern, ...) {
    SardError error;
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(error.message, sizeof error.message, pattern, arguments);
    va_end(arguments);
    return CreateStatus(code, error.message);
}

static OrtErrorCode code_for(SardStatus status) {
    switch (status) {
    case SARD_INVALID_ARGUMENT: return ORT_INVALID_ARGUMENT;
    case SARD_NO_SUCH_FILE: return ORT_NO_SUCHFILE;
    case SARD_INVALID_FILE: return ORT_INVALID_PROTOBUF;
    case SARD_INVALID_MODEL: return ORT_INVALID_GRAPH;
    case SARD_UNSUPPORTED: return ORT_NOT_IMPLEMENTED;
    case SARD_DEVICE_ERROR: return ORT_EP_FAIL;
    default: return ORT_FAIL;
    }
}

OrtStatus *failure_from(const SardError *error) {
    return CreateStatus(code_for(error->code), error->message);
}

SardStatus status_to_error(OrtStatus *status, SardStatus code, SardError *error) {
    if (!status) return SARD_OK;
    snprintf(error->message, sizeof error->message, "%s", status->message);
    ReleaseStatus(status);
    return error->code = code;
}
