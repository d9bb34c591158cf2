// Shape profiles: the smallest, the usual and the largest inputs that an engine is to expect.
#pragma once

#include "onnx/model.h"

typedef enum { PROFILE_MIN, PROFILE_OPT, PROFILE_MAX, PROFILE_POINTS } ProfilePoint;

// The options' names, which are also those of an engine's facts.
extern const char *const profile_names[PROFILE_POINTS];

// At each point, a tensor without data for each input. One that is left out has no type. One whose
// elements the profile gives, since they are a shape, has them as its data.
typedef struct {
    Tensor *inputs[PROFILE_POINTS];
} Profile;

typedef LIST(Profile) Profiles;

// Checks the form "ids:1x128,batch:4".
Status profile_check_text(Arena *scratch, const char *text, Error *error);

// Reads a text for each point, any of which may be NULL. With none at all, there is one profile if
// the model fixes every size, and otherwise none.
Status profiles_read(Arena *arena, const char *const *texts, const SardModelInfo *info,
                     const Log *log, Profiles *profiles, Error *error);
