/* What the page shows of a cyclic model. Times are in seconds. */
#include <math.h>

#include "base/data.h"
#include "model/type.h"
#include "report/beating.h"
#include "report/measure/montage.h"
#include "report/page/page.h"

/* Up to so many beats are drawn one by one; more are gathered into as many columns. */
enum { MOST_COLUMNS = 1500, MOST_LEADS = 24, LEAD_POINTS = 300, STRIP_POINTS = 1500 };

#define STRIP_SECONDS 6.0

typedef struct {
    const ub_study *study;
    const unbraid_beats *found;
    double duration;
    double *peaks; /* channels: scratch */
} drawing;

static json_t *short_number(double value) {
    int exponent = 0;
    const double fraction = frexp(value, &exponent);
    return ub_page_number(ldexp(round(fraction * 4096) / 4096, exponent));
}

/* [time, rate, ectopic] for each run of beats; the rate is null after a loss. */
static json_t *rate_list(const drawing *work, size_t source, size_t beats) {
    const double width = beats > MOST_COLUMNS ? work->duration / MOST_COLUMNS : 0;
    const unbraid_beat *end = work->found->beats + work->found->count;
    json_t *list = json_array();
    double intervals = 0, seconds = 0, opened = 0;
    for (const unbraid_beat *beat = work->found->beats; beat < end; beat++) {
        if (beat->source != source) {
            continue;
        }
        intervals += !isnan(beat->interval);
        seconds += isnan(beat->interval) ? 0 : beat->interval;
        if (beat->time - opened >= width) {
            const bool gap = seconds < (beat->time - opened) / 2;
            ub_page_append(&list,
                           json_pack("[fob]", round(beat->time * 1e3) / 1e3,
                                     ub_page_number(gap || intervals == 0
                                                        ? NAN
                                                        : round(600 * intervals / seconds) / 10),
                                     width == 0 && beat->ectopic));
            intervals = seconds = 0;
            opened = beat->time;
        }
    }
    return list;
}

/* The mean confidence in each of some equal parts of the recording. */
static json_t *confidence_list(const drawing *work, size_t source) {
    const size_t count = work->found->stretch_count / work->study->model->sources;
    const size_t columns = ub_min(count, MOST_COLUMNS);
    const unbraid_stretch *stretches = work->found->stretches + source * count;
    json_t *list = json_array();
    for (size_t column = 0; column < columns; column++) {
        const size_t first = column * count / columns, end = (column + 1) * count / columns;
        double sum = 0;
        for (size_t i = first; i < end; i++) {
            sum += stretches[i].confidence;
        }
        ub_page_append(&list, json_pack("[fff]", stretches[first].start, stretches[end - 1].end,
                                        round(100 * sum / (double)(end - first)) / 100));
    }
    return list;
}

/* Of each `step` values the one farthest from zero, so that no peak is lost. */
static json_t *thinned(size_t count, const double *values, size_t step) {
    json_t *list = json_array();
    for (size_t first = 0; first < count; first += step) {
        double farthest = values[first];
        for (size_t i = first; i < ub_min(first + step, count); i++) {
            farthest = fabs(values[i]) > fabs(farthest) ? values[i] : farthest;
        }
        ub_page_append(&list, short_number(farthest));
    }
    return list;
}

/* The leads with the largest beats, in the channels' order. */
static json_t *lead_list(const drawing *work, const unbraid_cycle *cycle, size_t step) {
    const size_t m = work->study->model->channels;
    for (size_t c = 0; c < m; c++) {
        work->peaks[c] = 0;
        for (size_t l = 0; l < cycle->length; l++) {
            work->peaks[c] = fmax(work->peaks[c], fabs(cycle->waveform[c * cycle->length + l]));
        }
    }
    json_t *list = json_array();
    for (size_t c = 0; c < m; c++) {
        size_t rank = 0;
        for (size_t other = 0; other < m; other++) {
            rank += work->peaks[other] > work->peaks[c] ||
                    (work->peaks[other] == work->peaks[c] && other < c);
        }
        if (rank < MOST_LEADS || c == cycle->channel) {
            ub_page_append(&list, json_pack("{sIso}", "channel", (json_int_t)c, "values",
                                            thinned(cycle->length,
                                                    cycle->waveform + c * cycle->length, step)));
        }
    }
    return list;
}

static json_t *describe_source(const drawing *work, size_t index) {
    const unbraid_model *model = work->study->model;
    const unbraid_cycle *cycle = &model->cycles[index];
    const ub_beat_summary summary = ub_summarise_beats(work->found, index);
    const size_t step = ub_divide_up(cycle->length, LEAD_POINTS);
    return json_pack(
        "{s{so sI sI sI so so} sn sI sf sf so so so}", "measures", "share",
        ub_page_number(model->fit.variance_share ? model->fit.variance_share[index] : NAN), "group",
        (json_int_t)index, "beats", (json_int_t)summary.beats, "ectopic",
        (json_int_t)summary.ectopic, "rate", ub_page_number(summary.beats_per_minute), "confidence",
        ub_page_number(summary.confidence), "label", "channel", (json_int_t)cycle->channel, "start",
        -(double)cycle->peak / model->rate, "step", (double)step / model->rate, "leads",
        lead_list(work, cycle, step), "rates", rate_list(work, index, summary.beats), "confidences",
        confidence_list(work, index));
}

/* Some seconds of one channel as recorded, less their mean, where the last source is surest. */
static json_t *draw_strip(const drawing *work, ub_arena *arena) {
    const unbraid_data *data = work->study->data;
    const size_t last = work->study->model->sources - 1,
                 channel = work->study->model->cycles[last].channel;
    const size_t count = ub_min((size_t)(STRIP_SECONDS * data->rate), data->samples),
                 step = ub_divide_up(count, STRIP_POINTS);
    const unbraid_stretch *surest = &work->found->stretches[work->found->stretch_count - 1];
    for (const unbraid_stretch *stretch = work->found->stretches;
         stretch < work->found->stretches + work->found->stretch_count; stretch++) {
        surest =
            stretch->source == last && stretch->confidence > surest->confidence ? stretch : surest;
    }
    const size_t first = ub_min((size_t)(surest->start * data->rate), data->samples - count);
    double *values = UB_NEW(arena, count * data->channels, double), sum = 0, present = 0;
    if (values == NULL) {
        return NULL;
    }
    ub_data_read(data, first, count, values);
    for (size_t t = 0; t < count; t++) {
        values[t] = values[t * data->channels + channel];
        sum += isfinite(values[t]) ? values[t] : 0;
        present += isfinite(values[t]) != 0;
    }
    for (size_t t = 0; t < count; t++) {
        values[t] -= sum / present;
    }
    json_t *marks = json_array();
    for (const unbraid_beat *beat = work->found->beats;
         beat < work->found->beats + work->found->count; beat++) {
        if (beat->sample >= first && beat->sample < first + count) {
            ub_page_append(&marks, json_pack("[If]", (json_int_t)beat->source, beat->time));
        }
    }
    return json_pack("{sI sf sf so so}", "channel", (json_int_t)channel, "start",
                     (double)first / data->rate, "step", (double)step / data->rate, "values",
                     thinned(count, values, step), "beats", marks);
}

static unbraid_status write_page(ub_job *job, ub_study *study, const unbraid_beats *found,
                                 char **page) {
    const unbraid_model *model = study->model;
    if (found->stretch_count < model->sources || found->stretch_count % model->sources != 0 ||
        !(study->data->rate > 0)) {
        return UB_FAIL(job->error, UNBRAID_BAD_SETTING,
                       "the beats are not those of this model and recording");
    }
    study->rate = study->data->rate;
    study->names = ub_names_of(model, study->data);
    study->sensors = ub_sensors_of(&study->arena, model, study->data, study->options->sensors);
    const drawing work = {.study = study,
                          .found = found,
                          .duration = (double)study->data->samples / study->rate,
                          .peaks = UB_NEW(&study->arena, model->channels, double)};
    if (study->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    json_t *list = json_array();
    for (size_t k = 0; k < model->sources; k++) {
        ub_page_append(&list, describe_source(&work, k));
    }
    *page = ub_page_assemble(
        study, json_pack("{soso}", "list", list, "strip", draw_strip(&work, &study->arena)),
        ub_beats_page_tail);
    return *page != NULL ? UNBRAID_OK : UB_NO_MEMORY(job->error);
}

unbraid_status ub_beats_page_write(ub_job *job, ub_study *study, char **page) {
    if (study->options->beats != NULL) {
        return write_page(job, study, study->options->beats, page);
    }
    unbraid_beats *found = NULL;
    UB_TRY(ub_model_type_of(study->model->kind)
               ->apply(job, study->model, study->data, &(unbraid_outputs){.beats = &found}));
    const unbraid_status status = write_page(job, study, found, page);
    unbraid_beats_free(found);
    return status;
}
