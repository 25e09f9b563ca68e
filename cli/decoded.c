#include "decoded.h"

#include <math.h>

#include "files.h"
#include "model/check.h"
#include "unmix/decode.h"

typedef struct {
    application *work;
    output_kind kind;
    size_t columns;
    unbraid_data data;
    ub_decoder decoder;
    ub_destination rows; /* of one piece */
    size_t piece;        /* that they hold, or SIZE_MAX */
} decoded;

static size_t bytes_per_sample(const unbraid_model *model, output_kind kind) {
    return kind == STATES ? unbraid_model_chains(model) * sizeof(int16_t)
                          : unbraid_model_states(model) * sizeof(float);
}

bool are_too_many_to_hold(const application *work, const bool wanted[OUTPUT_KINDS]) {
    const size_t bytes = wanted[STATES] * bytes_per_sample(work->model, STATES) +
                         wanted[POSTERIORS] * bytes_per_sample(work->model, POSTERIORS);
    return bytes > ub_allowance() / work->samples;
}

static unbraid_status open_decoder(ub_job *job, const unbraid_data *data, void *context) {
    decoded *self = context;
    const size_t bytes = bytes_per_sample(self->work->model, self->kind);
    UB_TRY(ub_model_check_use(self->work->model, data, job->error));
    UB_TRY(ub_decoder_open(job, self->work->model, data, bytes, &self->decoder));
    void *room = ub_allocate(&self->decoder.arena, self->decoder.length, bytes);
    self->rows = self->kind == STATES
                     ? (ub_destination){.states = room, .packed = true}
                     : (ub_destination){.posteriors = {room, UNBRAID_FLOAT32}, .packed = true};
    return room != NULL ? UNBRAID_OK : UB_NO_MEMORY(job->error);
}

static unbraid_status run_decoder(ub_job *job, const unbraid_data *data, void *context) {
    decoded *self = context;
    return ub_decoder_run(job, data, &self->decoder, self->piece, self->rows);
}

/* Only the first piece shows progress of its own, as it needs a sweep over all the others. */
static unbraid_status run(decoded *self, ub_job_task task, bool first, unbraid_error *error) {
    unbraid_settings settings = self->work->session->settings;
    settings.progress = first ? settings.progress : NULL;
    return ub_job_run(&self->data, &settings, task, self, error);
}

static unbraid_status fill_row(decoded *self, size_t packed, double *row, unbraid_error *error) {
    if (packed / self->decoder.length != self->piece) {
        const bool first = self->piece == SIZE_MAX;
        self->piece = packed / self->decoder.length;
        UB_TRY(run(self, run_decoder, first, error));
    }
    const size_t start = packed % self->decoder.length * self->columns;
    for (size_t i = 0; self->kind == STATES && i < self->columns; i++) {
        row[i] = self->rows.states[start + i];
    }
    for (size_t i = 0; self->kind != STATES && i < self->columns; i++) {
        row[i] = ((const float *)self->rows.posteriors.values)[start + i];
    }
    return UNBRAID_OK;
}

static unbraid_status rows_from_decoder(void *context, size_t first, size_t count, double *rows,
                                        unbraid_error *error) {
    decoded *self = context;
    const unbraid_progress progress = {"writing", 0, (double)first / (double)self->data.samples,
                                       NAN};
    progress_show(&progress, &self->work->session->bar);
    for (size_t t = first; t < first + count; t++, rows += self->columns) {
        const size_t packed = ub_timeline_locate(&self->decoder.timeline, t);
        for (size_t i = 0; packed == SIZE_MAX && i < self->columns; i++) {
            rows[i] = NAN;
        }
        UB_TRY(packed != SIZE_MAX ? fill_row(self, packed, rows, error) : UNBRAID_OK);
    }
    return UNBRAID_OK;
}

unbraid_status write_decoded(application *work, output_kind kind, const char *path,
                             ub_output output) {
    session *self = work->session;
    decoded way = {work, kind, output.columns, work->recording->data, .piece = SIZE_MAX};
    way.data.baselines = work->baselines;
    unbraid_status status = about_input(self, run(&way, open_decoder, true, self->error));
    if (status == UNBRAID_OK) {
        output.type = way.decoder.timeline.length < work->samples ? UNBRAID_FLOAT32 : output.type;
        output.rows = rows_from_decoder;
        output.context = &way;
        status = write_output(self, path, &output);
    }
    ub_decoder_close(&way.decoder);
    return status;
}
