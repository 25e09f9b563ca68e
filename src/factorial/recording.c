#include "factorial/recording.h"

#include <math.h>
#include <string.h>

#include "base/data.h"
#include "chain/timeline.h"
#include "factorial/given.h"
#include "prepare/highpass.h"
#include "prepare/prepare.h"

/* In standard deviations. Squares of whitened values must stay within single precision. */
static const double FARTHEST = 1e12;

/* Two samples of the most channels. */
enum { CHUNK_VALUES = 2 * UNBRAID_MAX_CHANNELS };

/* Packs in place: on entry `starts` is over the recording's samples. */
static void pack(const unbraid_data *data, uint8_t *skipped, double *rows, ub_observed *observed) {
    const size_t m = data->channels;
    const size_t chunk = CHUNK_VALUES / m;
    size_t packed = 0;
    size_t gap = 0; /* samples without a value, up to here */
    bool boundary = true;
    for (size_t first = 0; first < data->samples; first += chunk) {
        const size_t count = ub_min(chunk, data->samples - first);
        ub_data_read(data, first, count, rows);
        for (size_t t = first; t < first + count; t++) {
            const double *row = rows + (t - first) * m;
            bool any = false;
            for (size_t c = 0; c < m; c++) {
                const double value = (row[c] - observed->centre[c]) / observed->unit[c];
                const double near = fabs(value) < FARTHEST ? value : copysign(FARTHEST, value);
                observed->values[packed * m + c] = isfinite(row[c]) ? (float)near : NAN;
                any |= isfinite(row[c]) != 0;
            }
            gap = any || skipped[t] ? 0 : gap + 1;
            if (gap > UB_LONGEST_BRIDGED_GAP) {
                const size_t kept = gap == UB_LONGEST_BRIDGED_GAP + 1 ? UB_LONGEST_BRIDGED_GAP : 0;
                memset(skipped + t - kept, UB_MISSING, kept + 1);
                packed -= kept;
            }
            observed->starts[packed] = boundary || observed->starts[t];
            boundary = skipped[t];
            packed += !skipped[t];
        }
    }
    observed->samples = packed;
}

/* Replaces missing values by straight lines, so that the filter sees no step. */
static void interpolate(double *values, size_t count) {
    size_t gap = 0;
    for (size_t t = 0; t <= count; t++) {
        if (t < count && isnan(values[t])) {
            continue;
        }
        const double after = t < count ? values[t] : gap > 0 ? values[gap - 1] : 0;
        const double before = gap > 0 ? values[gap - 1] : after;
        for (size_t i = gap; i < t; i++) {
            values[i] = before + (after - before) * (double)(i - gap + 1) / (double)(t - gap + 1);
        }
        gap = t + 1;
    }
}

typedef struct {
    ub_observed *observed;
    double cutoff;
    double *scratch; /* per worker: 2 x samples */
} filtering;

static void filter_channel(void *context, size_t channel, size_t worker) {
    const filtering *work = context;
    const ub_observed *observed = work->observed;
    double *segment = work->scratch + worker * 2 * observed->samples;
    float *values = observed->values + channel;
    for (size_t first = 0, count = 0; first < observed->samples; first += count) {
        count = 0;
        do {
            segment[count] = values[(first + count) * observed->channels];
            count++;
        } while (first + count < observed->samples && !observed->starts[first + count]);
        interpolate(segment, count);
        ub_highpass(work->cutoff, segment, count, segment + observed->samples);
        for (size_t t = 0; t < count; t++) {
            float *value = &values[(first + t) * observed->channels];
            *value = isnan(*value) ? NAN : (float)segment[t];
        }
    }
    observed->centre[channel] = 0;
}

unbraid_status ub_observed_read(ub_job *job, const unbraid_data *data, ub_reading reading,
                                ub_observed *observed) {
    const size_t m = data->channels;
    *observed = (ub_observed){0};
    filtering filter = {.observed = observed};
    if (reading.highpass > 0) {
        UB_TRY(ub_highpass_cutoff(reading.highpass, data->rate, &filter.cutoff, job->error));
    }
    ub_arena scratch = {0};
    double *rows = UB_NEW(&scratch, CHUNK_VALUES, double);
    double *sums = UB_NEW(&scratch, 3 * m, double);
    if (filter.cutoff > 0) {
        filter.scratch = UB_NEW(&scratch, ub_pool_size(job->pool) * 2 * data->samples, double);
    }
    if (!ub_observed_allocate(observed, m, data->samples) || scratch.failed) {
        ub_release(&scratch);
        return UB_NO_MEMORY(job->error);
    }
    memcpy(observed->centre, reading.centre, m * sizeof(double));
    memcpy(observed->unit, reading.unit, m * sizeof(double));
    ub_data_segment_starts(data, observed->starts);
    pack(data, reading.skipped, rows, observed);
    if (filter.cutoff > 0) {
        ub_parallel(job->pool, m, filter_channel, &filter);
    }
    if (reading.standardise) {
        ub_observed_standardise(observed, sums);
    }
    ub_release(&scratch);
    return ub_observed_conclude(observed, job->error);
}

/* This model can use some of what the others leave out: samples that lack values, and on one
 * channel the constant runs, piles and short bursts of a meter. An evaluation takes all. */
static void readmit(const unbraid_data *data, bool evaluating, uint8_t *skipped) {
    bool after_glitch = false;
    for (size_t t = 0; t < data->samples; t++) {
        const bool glitch = skipped[t] == UB_GLITCH;
        const bool lone =
            glitch && !after_glitch && (t + 1 == data->samples || skipped[t + 1] != UB_GLITCH);
        if (skipped[t] != UB_MARKED_UNUSABLE &&
            (skipped[t] == UB_MISSING || evaluating || (data->channels == 1 && !lone))) {
            skipped[t] = UB_KEPT;
        }
        after_glitch = glitch;
    }
}

static unbraid_status screen_and_pack(ub_job *job, ub_arena *arena, const unbraid_data *data,
                                      uint8_t *skipped, ub_observed *observed) {
    const size_t m = data->channels;
    ub_channel_survey *survey = UB_NEW(arena, m, ub_channel_survey);
    uint8_t *starts = UB_NEW(arena, data->samples, uint8_t);
    double *centre = UB_NEW(arena, m, double);
    double *unit = UB_NEW(arena, m, double);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    UB_TRY(ub_survey_channels(job, data, survey));
    UB_TRY(ub_screen(job, data, survey, starts, skipped));
    readmit(data, job->settings.iterations == 0, skipped);
    for (size_t c = 0; c < m; c++) {
        centre[c] = survey[c].centre;
        unit[c] = survey[c].spread > 0 ? survey[c].spread : centre[c] != 0 ? fabs(centre[c]) : 1;
    }
    const ub_reading reading = {.skipped = skipped,
                                .centre = centre,
                                .unit = unit,
                                .standardise = true,
                                .highpass = job->settings.highpass};
    return ub_observed_read(job, data, reading, observed);
}

static unbraid_status check_amount(const ub_job *job, const ub_observed *observed,
                                   size_t recorded) {
    const unbraid_settings *settings = &job->settings;
    const bool evaluating =
        settings->iterations == 0 && settings->init != NULL && ub_is_whole(settings->init);
    const size_t sources =
        settings->sources != UNBRAID_AUTO ? (size_t)settings->sources : observed->channels;
    const size_t needed = evaluating ? 1 : ub_samples_needed(sources);
    if (observed->samples - observed->bridged < needed) {
        return UB_FAIL(job->error, UNBRAID_BAD_DATA,
                       "too few samples: %zu of %zu are usable, where at least %zu are needed",
                       observed->samples - observed->bridged, recorded, needed);
    }
    /* A channel that varies at all now has variance 1. */
    bool varies = evaluating;
    for (size_t i = 0; i < observed->samples * observed->channels && !varies; i++) {
        varies = fabsf(observed->values[i]) > 0.5F;
    }
    return varies ? UNBRAID_OK : UB_FAIL(job->error, UNBRAID_BAD_DATA, "every channel is constant");
}

unbraid_status ub_factorial_read(ub_job *job, const unbraid_data *data, uint8_t *skipped,
                                 ub_notes *notes, ub_observed *observed) {
    ub_arena arena = {0};
    const unbraid_status status = screen_and_pack(job, &arena, data, skipped, observed);
    ub_release(&arena);
    UB_TRY(status);
    ub_note_skipped(notes, skipped, data->samples);
    if (observed->incomplete > 0) {
        ub_note(notes, "Marginalised the missing values of %zu sample%s.", observed->incomplete,
                observed->incomplete == 1 ? "" : "s");
    }
    UB_TRY(ub_job_checkpoint(job, "preparing", 0.05));
    return check_amount(job, observed, data->samples);
}
