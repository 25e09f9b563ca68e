#include "pieces.h"

#include <math.h>

#include "base/data.h"

/* A piece has about this many values, and at least enough that its margins add a quarter. */
enum { PIECE_VALUES = 1 << 22, LEAST_MARGINS = 8 };

static unbraid_status compute(pieces *self, size_t sample, unbraid_error *error) {
    const application *work = self->work;
    const size_t margin = unbraid_model_margin(work->model);
    const size_t length = margin * ub_max(PIECE_VALUES / self->columns / margin, LEAST_MARGINS);
    if (self->values == NULL) {
        const size_t room = ub_min(length + 2 * margin, work->samples);
        self->values = UB_NEW(&self->arena, room * self->columns, double);
    }
    if (self->values == NULL) {
        return UB_NO_MEMORY(error);
    }
    self->first = sample / length * length;
    self->end = ub_min(self->first + length, work->samples);
    self->start = self->first - ub_min(self->first, margin);
    const unbraid_progress progress = {"writing", 0, (double)sample / (double)work->samples, NAN};
    progress_show(&progress, &work->session->bar);

    const ub_window window = {work->recording, self->start};
    const unbraid_data piece =
        ub_signal_window(&window, ub_min(self->end + margin, work->samples) - self->start);
    unbraid_settings settings = work->session->settings;
    settings.progress = NULL;
    const unbraid_buffer buffer = {self->values, UNBRAID_FLOAT64};
    const unbraid_outputs outputs[OUTPUT_KINDS] = {[SOURCES] = {.sources = buffer},
                                                   [STATES] = {.states = self->values},
                                                   [POSTERIORS] = {.posteriors = buffer}};
    return work->remove != NULL
               ? unbraid_clean(work->model, &piece, work->remove, &settings, buffer, error)
               : unbraid_apply(work->model, &piece, &settings, &outputs[self->kind], error);
}

unbraid_status rows_from_pieces(void *context, size_t first, size_t count, double *rows,
                                unbraid_error *error) {
    pieces *self = context;
    for (size_t t = first; t < first + count; t++) {
        UB_TRY(t < self->first || t >= self->end ? compute(self, t, error) : UNBRAID_OK);
        const size_t place = (t - self->start) * self->columns + self->column;
        for (size_t i = place; i < place + self->taken; i++) {
            if (self->kind == STATES) {
                const int16_t state = ((const int16_t *)self->values)[i];
                *rows++ = state < 0 ? NAN : (double)state;
            } else {
                *rows++ = ((const double *)self->values)[i];
            }
        }
    }
    return UNBRAID_OK;
}

bool has_gaps(const ub_recording *recording) {
    const unbraid_data *data = &recording->data;
    const size_t block = UNBRAID_MAX_CHANNELS / data->channels;
    double rows[UNBRAID_MAX_CHANNELS];
    bool gaps = false;
    for (size_t first = 0; first < data->samples && !gaps; first += block) {
        const size_t count = ub_min(block, data->samples - first);
        ub_data_read(data, first, count, rows);
        for (size_t i = 0; i < count * data->channels; i++) {
            gaps |= !isfinite(rows[i]);
        }
    }
    return gaps;
}
