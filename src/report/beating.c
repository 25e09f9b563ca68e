#include "report/beating.h"

#include "cyclic/spans.h"
#include "report/measure/beat.h"

/* Two windows of the measure, and as many sources as two hearts can fill. */
#define EXAMINED_SECONDS 24.0
enum { EXAMINED_SOURCES = 6, CHUNK = 64 };

ub_beat_summary ub_summarise_beats(const unbraid_beats *found, size_t source) {
    ub_beat_summary summary = {0};
    double intervals = 0, seconds = 0, duration = 0;
    for (const unbraid_beat *beat = found->beats; beat < found->beats + found->count; beat++) {
        if (beat->source == source) {
            summary.beats++;
            summary.ectopic += beat->ectopic;
            intervals += !isnan(beat->interval);
            seconds += isnan(beat->interval) ? 0 : beat->interval;
        }
    }
    for (size_t i = 0; i < found->stretch_count; i++) {
        const unbraid_stretch *stretch = &found->stretches[i];
        const double length = stretch->source == source ? stretch->end - stretch->start : 0;
        summary.confidence += length * stretch->confidence;
        duration += length;
    }
    summary.confidence /= duration;
    summary.beats_per_minute = intervals > 0 ? 60 * intervals / seconds : NAN;
    return summary;
}

/* Fills `sources` (n x count). A sample that is missing repeats the one before. */
static void unmix(const unbraid_model *model, const unbraid_data *data, size_t n, size_t count,
                  double *rows, double *sources) {
    const size_t m = data->channels, first = (data->samples - count) / 2;
    for (size_t t = 0; t < count; t++) {
        if (t % CHUNK == 0) {
            ub_data_read(data, first + t, ub_min(CHUNK, count - t), rows);
        }
        for (size_t k = 0; k < n; k++) {
            double sum = 0;
            for (size_t c = 0; c < m; c++) {
                sum += model->unmixing[k * m + c] * (rows[t % CHUNK * m + c] - model->mean[c]);
            }
            sources[k * count + t] = isfinite(sum) ? sum : t > 0 ? sources[k * count + t - 1] : 0;
        }
    }
}

size_t ub_find_beating_source(ub_arena *arena, const unbraid_model *model, const unbraid_data *data,
                              double *beats_per_minute) {
    *beats_per_minute = NAN;
    if (model->unmixing == NULL || ub_cyclic_check_data(data, NULL) != UNBRAID_OK) {
        return 0;
    }
    const size_t n = ub_min(model->sources, EXAMINED_SOURCES);
    const size_t count = ub_min(data->samples, (size_t)(EXAMINED_SECONDS * data->rate));
    const ub_beat_plan plan = ub_plan_beats(count, data->rate);
    double *rows = UB_NEW(arena, CHUNK * data->channels, double),
           *sources = UB_NEW(arena, n * count, double);
    const uint8_t *marks = UB_NEW(arena, count, uint8_t);
    ub_beat *beats = UB_NEW(arena, n, ub_beat);
    if (arena->failed) {
        return 0;
    }
    unmix(model, data, n, count, rows, sources);
    for (size_t k = 0; k < n; k++) {
        ub_beat_add(&plan,
                    &(ub_stretch){.count = count, .values = sources + k * count, .marks = marks},
                    &beats[k]);
        *beats_per_minute = ub_beat_rate(&beats[k]);
        if (!isnan(*beats_per_minute)) {
            return k;
        }
    }
    return 0;
}
