// Runs a model again and again from C, as the peer for the same loop in C#.
#include <sard.h>

SardStatus run_repeatedly(SardEngine *engine, SardValue *input, SardValue *output, int count);

SardStatus run_repeatedly(SardEngine *engine, SardValue *input, SardValue *output, int count) {
    SardError error;
    for (int i = 0; i < count; i++)
        if (sard_run(engine, &input, &output, NULL, &error)) return error.code;
    return SARD_OK;
}
