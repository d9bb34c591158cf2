// Profiles in ONNX Runtime's format. Events go to the file as they happen, from any thread.
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "internal.h"

struct Profile {
    Mutex lock;
    FILE *file; // NULL once profiling has ended.
    char *path;
    uint64_t origin, wall_clock_origin;
    size_t event_count;
};

OrtStatus *profile_create(const char *prefix, Profile **result) {
    ALLOCATE(*result, 1);
    Profile *profile = *result;
    *profile = (Profile){MUTEX_INITIALIZER, .origin = clock_nanoseconds(),
                         .wall_clock_origin = wall_clock_nanoseconds()};
    char moment[32], *path;
    struct tm now = local_time((time_t)(profile->wall_clock_origin / 1000000000));
    strftime(moment, sizeof moment, "%Y-%m-%d_%H-%M-%S", &now);
    if (asprintf(&path, "%s_%s_%06" PRIu64 ".json", prefix, moment,
                 profile->wall_clock_origin / 1000 % 1000000) < 0)
        return out_of_memory();
    if (!(profile->file = stream_open(profile->path = path, true)))
        return failure(ORT_FAIL, "cannot write the profile %s: %s", path, strerror(errno));
    fputc('[', profile->file);
    return NULL;
}

// Returns whether all was written.
static bool close_profile(Profile *profile) {
    fputs("\n]\n", profile->file);
    bool written = !ferror(profile->file);
    written &= fclose(profile->file) == 0;
    profile->file = NULL;
    return written;
}

void profile_free(Profile *profile) {
    if (!profile) return;
    if (profile->file) close_profile(profile);
    free(profile->path);
    free(profile);
}

static void write_escaped(FILE *file, const char *text) {
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == '"' || *text == '\\')
            fprintf(file, "\\u%04x", *text);
        else fputc(*text, file);
}

// step is NULL for an event of the session.
static void write_event(Profile *profile, const char *name, uint64_t start, uint64_t end,
                        const SardStep *step) {
    mutex_lock(&profile->lock);
    FILE *file = profile->file;
    if (file) {
        fprintf(file,
                "%s\n{\"cat\": \"%s\", \"pid\": %" PRIu64 ", \"tid\": %" PRIu64
                ", \"dur\": %" PRIu64 ", \"ts\": %" PRIu64 ", \"ph\": \"X\", \"name\": \"",
                profile->event_count++ ? "," : "", step ? "Node" : "Session", process_identity(),
                thread_number(), (end - start) / 1000, (start - profile->origin) / 1000);
        write_escaped(file, name);
        if (step) {
            fputs("_kernel_time\", \"args\": {\"op_name\": \"", file);
            write_escaped(file, step->operation);
            fprintf(file, "\", \"provider\": \"%sExecutionProvider\", \"kernel\": \"",
                    step->device.kind == SARD_CPU ? "CPU" : "CUDA");
            write_escaped(file, step->kernel);
        }
        fputs(step ? "\"}}" : "\", \"args\": {}}", file);
    }
    mutex_unlock(&profile->lock);
}

void profile_record(Profile *profile, const char *name, uint64_t start) {
    write_event(profile, name, start, clock_nanoseconds(), NULL);
}

void profile_observe(void *profile, const SardStep *step) {
    uint64_t end = clock_nanoseconds();
    write_event(profile, *step->node ? step->node : step->operation, end - step->nanoseconds, end,
                step);
}

OrtStatus *SessionEndProfiling(OrtSession *session, OrtAllocator *allocator, char **path) {
    Profile *profile = session->profile;
    if (!profile) return give_text("", allocator, path);
    mutex_lock(&profile->lock);
    bool was_open = profile->file, failed = was_open && !close_profile(profile);
    mutex_unlock(&profile->lock);
    if (failed)
        return failure(ORT_FAIL, "cannot write the profile %s: %s", profile->path, strerror(errno));
    return give_text(was_open ? profile->path : "", allocator, path);
}

OrtStatus *SessionGetProfilingStartTimeNs(const OrtSession *session, uint64_t *nanoseconds) {
    *nanoseconds = session->profile ? session->profile->wall_clock_origin : 0;
    return NULL;
}
