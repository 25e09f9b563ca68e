/* unbraid_read, and what can be asked of its result. */
#include <string.h>

#include "platform/subnormals.h"
#include "public/handle.h"
#include "text/date.h"

/* Sets `*choice` to 1 or 2 for these words, as the enumerations count them. */
static unbraid_status choose(const char *option, const char *given, const char *first,
                             const char *second, int *choice, unbraid_error *error) {
    *choice = given == NULL ? 0 : strcmp(given, first) == 0 ? 1 : 2;
    return *choice == 2 && strcmp(given, second) != 0
               ? UB_FAIL(error, UNBRAID_BAD_SETTING, "%s must be %s or %s, not '%s'", option, first,
                         second, given)
               : UNBRAID_OK;
}

static unbraid_status translate(const unbraid_read_options *given, ub_read_options *options,
                                unbraid_error *error) {
    int orientation = 0, join = 0, decimal = 0;
    UB_TRY(choose("orientation", given->orientation, "samples-first", "channels-first",
                  &orientation, error));
    UB_TRY(choose("join", given->join, "segments", "channels", &join, error));
    UB_TRY(choose("decimal", given->decimal, "point", "comma", &decimal, error));
    *options = (ub_read_options){.channels = given->channels,
                                 .exclude = given->exclude,
                                 .rate = given->rate,
                                 .variable = given->variable,
                                 .orientation = (ub_orientation)orientation,
                                 .join = (ub_join)join,
                                 .decimal = (ub_decimal)decimal,
                                 .encoding = given->encoding,
                                 .model = given->model,
                                 .copy = true};
    return UNBRAID_OK;
}

static const char *held_lines(ub_recording *own, const ub_notes *notes) {
    char *text = ub_join_lines(notes);
    own->holdings->arena.failed |= text == NULL || !ub_hold_memory(own->holdings, text);
    return text;
}

/* NULL when memory runs out. */
static unbraid_recording *show(ub_recording *own, int threads) {
    ub_arena *arena = &own->holdings->arena;
    ub_handle *handle = UB_NEW(arena, 1, ub_handle);
    unbraid_channel *channels = UB_NEW(arena, own->channel_count, unbraid_channel);
    unbraid_annotation *annotations = UB_NEW(arena, own->annotation_count, unbraid_annotation);
    if (arena->failed) {
        return NULL;
    }
    for (size_t c = 0; c < own->channel_count; c++) {
        const ub_channel *from = &own->channels[c];
        channels[c] = (unbraid_channel){
            from->name, from->unit,    ub_channel_type_name(from->type), from->left_out,
            from->rate, from->samples, .located = from->located};
        memcpy(channels[c].position, from->position, sizeof from->position);
    }
    for (size_t i = 0; i < own->annotation_count; i++) {
        const ub_annotation *from = &own->annotations[i];
        annotations[i] = (unbraid_annotation){
            from->onset, from->duration, from->text,
            .channel = from->channel > 0 ? channels[from->channel - 1].name : NULL};
    }
    *handle = (ub_handle){{.data = own->data,
                           .signal = own->signal,
                           .channels = channels,
                           .channel_count = own->channel_count,
                           .annotations = annotations,
                           .annotation_count = own->annotation_count,
                           .format = own->format,
                           .start = own->start.known ? ub_print_start(arena, own->start) : NULL,
                           .notes = held_lines(own, &own->notes),
                           .warnings = held_lines(own, &own->warnings)},
                          own,
                          threads};
    return arena->failed ? NULL : &handle->shown;
}

unbraid_status unbraid_read(const char *const *paths, size_t count,
                            const unbraid_read_options *options, unbraid_recording **recording,
                            unbraid_error *error) {
    static const unbraid_read_options DEFAULTS = {0};
    options = options != NULL ? options : &DEFAULTS;
    *recording = NULL;
    ub_read_options translated;
    ub_pool *pool = NULL;
    UB_TRY(translate(options, &translated, error));
    UB_TRY(ub_start_pool(options->threads, &pool, error));
    ub_recording *own = NULL;
    const unbraid_status status = ub_read_recording(paths, count, &translated, pool, &own, error);
    ub_pool_destroy(pool);
    UB_TRY(status);
    if ((*recording = show(own, options->threads)) == NULL) {
        ub_recording_free(own);
        return UB_NO_MEMORY(error);
    }
    return UNBRAID_OK;
}

void unbraid_recording_free(unbraid_recording *recording) {
    ub_recording_free(recording != NULL ? ((ub_handle *)recording)->own : NULL);
}

static unbraid_status check_span(size_t first, size_t count, size_t samples, unbraid_error *error) {
    return first <= samples && count <= samples - first
               ? UNBRAID_OK
               : UB_FAIL(error, UNBRAID_BAD_SETTING,
                         "%zu samples from %zu on are past the end, at %zu", count, first, samples);
}

/* Of 4 MB: worth the start of a thread, and two huge pages of the caller's array. */
enum { TASK_VALUES = 1 << 19 };

typedef struct {
    const ub_recording *recording;
    size_t first, count, per_task;
    uint64_t float_mode; /* the caller's: a pool would read subnormal numbers as 0 */
    double *rows;
} decoding;

static void decode_rows(void *context, size_t index, size_t worker) {
    (void)worker;
    const decoding *job = context;
    ub_set_float_mode(job->float_mode);
    const size_t from = index * job->per_task;
    ub_read_signal(job->recording, job->first + from, ub_min(job->per_task, job->count - from),
                   job->rows + from * job->recording->data.channels);
}

unbraid_status unbraid_read_signal(const unbraid_recording *recording, size_t first, size_t count,
                                   double *rows, unbraid_error *error) {
    const ub_recording *own = ub_behind(recording);
    UB_TRY(check_span(first, count, own->data.samples, error));
    decoding job = {own, first, count, ub_max(TASK_VALUES / own->data.channels, 1),
                    .float_mode = ub_flush_subnormals()};
    ub_set_float_mode(job.float_mode);
    job.rows = rows;
    ub_pool *pool = NULL;
    if (count > job.per_task) {
        UB_TRY(ub_start_pool(((const ub_handle *)recording)->threads, &pool, error));
    }
    ub_parallel(pool, ub_divide_up(count, job.per_task), decode_rows, &job);
    ub_pool_destroy(pool);
    return UNBRAID_OK;
}

unbraid_status unbraid_read_channel(const unbraid_recording *recording, size_t channel,
                                    size_t first, size_t count, double *values,
                                    unbraid_error *error) {
    const ub_recording *own = ub_behind(recording);
    if (channel >= own->channel_count) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "there is no channel %zu among %zu", channel,
                       own->channel_count);
    }
    UB_TRY(check_span(first, count, own->channels[channel].samples, error));
    ub_read_channel(&own->channels[channel], first, count, values, 1);
    return UNBRAID_OK;
}
