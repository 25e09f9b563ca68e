/* Each excerpt is analysed by itself, from the model's beats as a start, and writes its own core.
 * So memory beyond the outputs does not grow with the recording, and threads change nothing. */
#include <string.h>

#include "cyclic/beats.h"
#include "cyclic/cyclic.h"
#include "cyclic/identify.h"
#include "cyclic/spans.h"

enum { CHUNK_VALUES = 1 << 14 };

typedef enum { AS_SOURCES, WITHOUT_CHOSEN, ONLY_CHOSEN } content;

typedef struct {
    const unbraid_model *model;
    const unbraid_data *data;
    content content;
    const bool *chosen;    /* sources */
    unbraid_buffer result; /* may have no memory */
    unbraid_beats **beats; /* may be NULL */
    ub_span *spans;
    ub_span_tracks *found;
} application;

typedef struct {
    ub_excerpt excerpt;
    const ub_heart *of_source[UNBRAID_MAX_CYCLES];
} analysed;

/* rows[t x stride] += factor x a channel's waveform, from sample `first` of the excerpt on. */
static void add_waveform(const analysed *found, size_t source, size_t channel, size_t first,
                         size_t count, double factor, double *rows, size_t stride) {
    if (found->of_source[source] == NULL) {
        return;
    }
    const float *waveform = ub_lead(&found->of_source[source]->waveform, channel) + first;
    const double scale = factor * found->excerpt.scales[channel];
    for (size_t t = 0; t < count; t++) {
        rows[t * stride] += scale * waveform[t];
    }
}

/* What is missing in the input is missing in the output. */
static void fill_channels(const application *self, const analysed *found, size_t first,
                          size_t count, double *rows) {
    const size_t m = self->data->channels;
    for (size_t i = 0; i < count * m; i++) {
        rows[i] = self->content == ONLY_CHOSEN ? (isfinite(rows[i]) ? 0 : NAN) : rows[i];
    }
    for (size_t k = 0; k < self->model->sources; k++) {
        for (size_t c = 0; self->chosen[k] && c < m; c++) {
            add_waveform(found, k, c, first, count, self->content == ONLY_CHOSEN ? 1 : -1, rows + c,
                         m);
        }
    }
}

static unbraid_status write_core(const application *self, ub_span span, const analysed *found,
                                 ub_arena *arena) {
    const size_t columns =
        self->content == AS_SOURCES ? self->model->sources : self->data->channels;
    const size_t chunk = ub_divide_up(CHUNK_VALUES, ub_max(columns, 1));
    double *rows = UB_NEW(arena, chunk * columns, double);
    if (rows == NULL) {
        return UNBRAID_NO_MEMORY;
    }
    for (size_t first = span.core_first; first < span.core_end; first += chunk) {
        const size_t count = ub_min(chunk, span.core_end - first);
        if (self->content == AS_SOURCES) {
            memset(rows, 0, count * columns * sizeof *rows);
            for (size_t k = 0; k < columns; k++) {
                add_waveform(found, k, self->model->cycles[k].channel, first - span.first, count, 1,
                             rows + k, columns);
            }
        } else {
            ub_data_read(self->data, first, count, rows);
            fill_channels(self, found, first - span.first, count, rows);
        }
        ub_buffer_write(self->result, first * columns, count * columns, rows);
    }
    return UNBRAID_OK;
}

static unbraid_status apply_to_span(void *context, size_t index, ub_pool *pool, ub_arena *arena) {
    const application *self = context;
    const ub_span span = self->spans[index];
    analysed found = {0};
    ub_hearts hearts = {0};
    if (!ub_span_is_short(span, self->data->rate)) {
        UB_TRY(ub_excerpt_read(arena, self->data, span, false, &found.excerpt));
        UB_TRY(
            ub_identify_hearts(arena, pool, self->model, &found.excerpt, &hearts, found.of_source));
    }
    ub_span_tracks *kept = &self->found[index];
    for (size_t k = 0; k < self->model->sources; k++) {
        if (found.of_source[k] != NULL) {
            const ub_beat_track *track = &found.of_source[k]->track;
            kept->tracks[k] = *track;
            kept->tracks[k].beats =
                UB_COPY(&kept->arena, track->beats, track->count, ub_beat_event);
        }
    }
    if (kept->arena.failed || self->result.values == NULL) {
        return kept->arena.failed ? UNBRAID_NO_MEMORY : UNBRAID_OK;
    }
    UB_TRY(ub_hearts_widen(arena, pool, &found.excerpt, &hearts));
    return write_core(self, span, &found, arena);
}

static unbraid_status run(ub_job *job, application self) {
    static const char *const STAGE = "following the beats";
    UB_TRY(ub_cyclic_check_data(self.data, job->error));
    ub_arena arena = {0};
    size_t count = 0;
    self.spans = ub_plan_spans(&arena, self.data, &count);
    self.found = UB_NEW(&arena, count, ub_span_tracks);
    unbraid_status status = arena.failed ? UB_NO_MEMORY(job->error)
                                         : ub_for_spans(job, STAGE, count, apply_to_span, &self);
    if (status == UNBRAID_OK) {
        status = ub_job_checkpoint(job, STAGE, 1);
    }
    if (status == UNBRAID_OK && self.beats != NULL) {
        status = ub_join_beats(self.data, self.model->sources, count, self.spans, self.found,
                               self.beats, job->error);
    }
    for (size_t i = 0; self.found != NULL && i < count; i++) {
        ub_release(&self.found[i].arena);
    }
    ub_release(&arena);
    return status;
}

unbraid_status ub_cyclic_apply(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                               const unbraid_outputs *outputs) {
    if (outputs->log_likelihood != NULL) {
        *outputs->log_likelihood = NAN;
    }
    if (outputs->sources.values == NULL && outputs->beats == NULL) {
        return UNBRAID_OK;
    }
    return run(job, (application){.model = model,
                                  .data = data,
                                  .content = AS_SOURCES,
                                  .result = outputs->sources,
                                  .beats = outputs->beats});
}

unbraid_status ub_cyclic_clean(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                               const bool *remove, unbraid_buffer cleaned) {
    return run(job, (application){.model = model,
                                  .data = data,
                                  .content = WITHOUT_CHOSEN,
                                  .chosen = remove,
                                  .result = cleaned});
}

unbraid_status ub_cyclic_keep(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                              const bool *keep, unbraid_buffer kept) {
    return run(
        job,
        (application){
            .model = model, .data = data, .content = ONLY_CHOSEN, .chosen = keep, .result = kept});
}
