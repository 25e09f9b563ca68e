#include "prepare/survey.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/data.h"
#include "base/memory.h"
#include "base/random.h"
#include "prepare/samples.h"

enum { PILOT_SAMPLES = 1024, FEW_VALUES = 8, STRATA_PER_TASK = 32 };

/* A value that lies on a grid by chance is rarer than this, down to about 5 bits. */
static const double RESTING_SHARE = 0.1;

typedef struct {
    const unbraid_data *data;
    size_t strata, count;
    size_t *offsets; /* strata: where the search begins, and then SIZE_MAX if it found nothing */
    double *rows;    /* count x channels */
    double *scratch; /* per worker: (UB_SORTED_AT_ONCE + 2) x strata */
    ub_channel_survey *channels;
} pilot;

/* The smallest gaps between values on a grid are all multiples of its step. */
static double common_step(const double *sorted, size_t count, size_t tested, double *gaps) {
    enum { LARGEST_DIVISOR = 4 };
    size_t found = 0;
    for (size_t i = 1; i < count; i++) {
        const double gap = sorted[i] - sorted[i - 1];
        if (gap > 0 && (found < tested || gap < gaps[found - 1])) {
            size_t place = found < tested ? found++ : found - 1;
            for (; place > 0 && gaps[place - 1] > gap; place--) {
                gaps[place] = gaps[place - 1];
            }
            gaps[place] = gap;
        }
    }
    for (int divisor = 1; found == tested && divisor <= LARGEST_DIVISOR; divisor++) {
        const double step = gaps[0] / divisor;
        bool fits = true;
        for (size_t i = 1; i < found; i++) {
            fits = fits && fabs(remainder(gaps[i], step)) < 0.1 * step;
        }
        if (fits) {
            return step;
        }
    }
    return 0;
}

/* Four gaps clear most channels that lie on none, and are far quicker to find. */
static double grid_step(const double *sorted, size_t count, double *gaps) {
    return common_step(sorted, count, 4, gaps) > 0 ? common_step(sorted, count, 24, gaps) : 0;
}

/* A clipped channel piles up at its extreme, far more than at the values just inside it. A discrete
 * source, or one that rests at its extreme, does not count. */
static double find_rail(const double *extreme, ptrdiff_t inward, size_t count) {
    enum { NEIGHBOURS = 24 };
    size_t pile = 1;
    while (pile < count && extreme[(ptrdiff_t)pile * inward] == *extreme) {
        pile++;
    }
    size_t distinct = 0;
    size_t seen = pile;
    for (; seen < count && distinct < NEIGHBOURS; seen++) {
        distinct += extreme[(ptrdiff_t)seen * inward] != extreme[(ptrdiff_t)(seen - 1) * inward];
    }
    const bool clips =
        distinct == NEIGHBOURS && pile < count / 4 && pile * NEIGHBOURS >= 3 * (seen - pile);
    return clips ? *extreme : NAN;
}

/* Takes the most frequent value as the rest, for now, if it comes more than `least` times. */
static void count_values(const double *sorted, size_t count, double least,
                         ub_channel_survey *survey) {
    size_t distinct = 1;
    for (size_t i = 1; i < count; i++) {
        distinct += sorted[i] > sorted[i - 1];
    }
    size_t longest = (size_t)least;
    for (size_t first = 0; first + longest < count && count - distinct >= longest; first++) {
        while (first + longest < count && sorted[first + longest] == sorted[first]) {
            survey->rest = sorted[first];
            longest++;
        }
    }
    survey->discrete = distinct <= FEW_VALUES;
}

/* Where all channels rest only together, that is padding or a dropout. */
static void confirm_rests(const pilot *work, double *counts) {
    const size_t channels = work->data->channels;
    bool any = false;
    for (size_t c = 0; c < channels; c++) {
        any |= !isnan(work->channels[c].rest);
    }
    for (const double *row = work->rows; any && row < work->rows + work->count * channels;
         row += channels) {
        bool others_move = channels == 1;
        for (size_t c = 0; c < channels; c++) {
            others_move |= isfinite(row[c]) && row[c] != work->channels[c].rest;
        }
        for (size_t c = 0; others_move && c < channels; c++) {
            counts[c] += row[c] == work->channels[c].rest;
        }
    }
    for (size_t c = 0; c < channels; c++) {
        work->channels[c].rest =
            counts[c] > RESTING_SHARE * (double)work->count ? work->channels[c].rest : NAN;
    }
}

/* Looks at a channel's column of those to sort, in the order of time. Missing values are made to
 * sort to the end. Returns the number of the others. */
static size_t inspect_channel(const pilot *work, size_t channel, double *column) {
    size_t count = 0;
    bool single = true;
    size_t rises = 0;
    size_t falls = 0;
    double last = NAN;
    for (size_t i = 0; i < work->count; i++) {
        const double value = column[i * UB_SORTED_AT_ONCE];
        column[i * UB_SORTED_AT_ONCE] = isfinite(value) ? value : INFINITY;
        if (isfinite(value)) {
            rises += value > last;
            falls += value < last;
            last = value;
            count++;
            single = single && fabs(value) <= FLT_MAX && (float)value == value;
        }
    }
    ub_channel_survey *survey = &work->channels[channel];
    *survey = (ub_channel_survey){
        .absent = count < (work->count + 1) / 2, .rails = {NAN, NAN}, .rest = NAN};
    survey->monotonic = rises * falls == 0 && rises + falls > 2 * FEW_VALUES;
    if (count > 0) {
        survey->epsilon = single && work->data->type != UNBRAID_INT32 ? FLT_EPSILON : DBL_EPSILON;
    }
    return count;
}

/* `sorted` has room for twice the pilot's values. */
static void describe_values(const pilot *work, double *sorted, size_t count,
                            ub_channel_survey *survey) {
    const double gaussian_range = 4.65; /* between the 1% and 99% points */
    survey->centre = sorted[count / 2];
    survey->spread = (sorted[count - 1 - count / 100] - sorted[count / 100]) / gaussian_range;
    survey->step = grid_step(sorted, count, sorted + work->count);
    count_values(sorted, count, RESTING_SHARE * (double)work->count, survey);
    survey->rails[0] = find_rail(sorted, 1, count);
    survey->rails[1] = find_rail(sorted + count - 1, -1, count);
}

static void survey_group(void *context, size_t index, size_t worker) {
    const pilot *work = context;
    const size_t first = index * UB_SORTED_AT_ONCE;
    const size_t members = ub_min(UB_SORTED_AT_ONCE, work->data->channels - first);
    double *columns = work->scratch + worker * (UB_SORTED_AT_ONCE + 2) * work->strata;
    double *sorted = columns + UB_SORTED_AT_ONCE * work->strata;
    size_t counts[UB_SORTED_AT_ONCE];
    enum { AHEAD = 8 };
    /* Row by row: down a column of a wide recording, every value would miss the cache. */
    for (size_t i = 0; i < work->count; i++) {
        const double *row = work->rows + i * work->data->channels + first;
        __builtin_prefetch(i + AHEAD < work->count ? row + AHEAD * work->data->channels : row);
        memcpy(columns + i * UB_SORTED_AT_ONCE, row, members * sizeof *columns);
    }
    for (size_t k = 0; k < members; k++) {
        counts[k] = inspect_channel(work, first + k, columns + k);
    }
    ub_sample_kernels_for(ub_best_isa())->sort(work->count, columns);
    for (size_t k = 0; k < members; k++) {
        for (size_t i = 0; i < counts[k]; i++) {
            sorted[i] = columns[i * UB_SORTED_AT_ONCE + k];
        }
        if (counts[k] > 0) {
            describe_values(work, sorted, counts[k], &work->channels[first + k]);
        }
    }
}

static size_t stratum_start(const pilot *work, size_t i) {
    return i * work->data->samples / work->strata;
}

/* Samples that are unusable, or missing in all channels, give way to the next in their stratum. */
static void draw_strata(void *context, size_t index, size_t worker) {
    (void)worker;
    const pilot *work = context;
    const unbraid_data *data = work->data;
    const size_t end = ub_min((index + 1) * STRATA_PER_TASK, work->strata);
    for (size_t i = index * STRATA_PER_TASK; i < end; i++) {
        const size_t first = stratum_start(work, i);
        const size_t length = stratum_start(work, i + 1) - first;
        double *row = work->rows + i * data->channels;
        bool found = false;
        for (size_t tried = 0; tried < length && !found; tried++) {
            const size_t t = first + (work->offsets[i] + tried) % length;
            if (data->unusable == NULL || !data->unusable[t]) {
                ub_data_read(data, t, 1, row);
                for (size_t c = 0; c < data->channels && !found; c++) {
                    found = isfinite(row[c]);
                }
            }
        }
        work->offsets[i] = found ? 0 : SIZE_MAX;
    }
}

/* One sample from each stratum, at a random place, which no periodic signal can fall in step with.
 */
static void draw_rows(ub_pool *pool, pilot *work) {
    const size_t channels = work->data->channels;
    ub_random random = ub_random_stream(0, 0);
    for (size_t i = 0; i < work->strata; i++) {
        const size_t length = stratum_start(work, i + 1) - stratum_start(work, i);
        work->offsets[i] = ub_random_bits(&random) % length;
    }
    ub_parallel(pool, ub_divide_up(work->strata, STRATA_PER_TASK), draw_strata, work);
    for (size_t i = 0; i < work->strata; i++) {
        if (work->offsets[i] != SIZE_MAX && work->count++ < i) {
            memcpy(work->rows + (work->count - 1) * channels, work->rows + i * channels,
                   channels * sizeof *work->rows);
        }
    }
}

unbraid_status ub_survey_channels(ub_job *job, const unbraid_data *data,
                                  ub_channel_survey *channels) {
    const size_t strata = ub_min(PILOT_SAMPLES, data->samples);
    ub_arena arena = {0};
    pilot work = {.data = data, .strata = strata, .channels = channels};
    work.offsets = UB_NEW(&arena, strata, size_t);
    work.rows = UB_NEW(&arena, strata * data->channels, double);
    work.scratch =
        UB_NEW(&arena, ub_pool_size(job->pool) * (UB_SORTED_AT_ONCE + 2) * strata, double);
    double *counts = UB_NEW(&arena, data->channels, double);
    const bool failed = arena.failed;
    if (!failed) {
        draw_rows(job->pool, &work);
        ub_parallel(job->pool, ub_divide_up(data->channels, UB_SORTED_AT_ONCE), survey_group,
                    &work);
        confirm_rests(&work, counts);
    }
    ub_release(&arena);
    return failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}
