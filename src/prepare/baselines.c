#include "prepare/baselines.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/data.h"
#include "base/linalg.h"

/* The means of this many batches show how far a segment's mean wanders by itself. */
enum { BATCHES = 8 };

/* Two levels differ if their F ratio passes this, which chance does once in a thousand times where
 * there is only one channel and one segment. */
static const double PLAIN_RATIO = 30;

/* Segments that are shorter on average are trials, whose means belong to the signal. */
enum { SHORTEST_FILE = 256 };

enum { CHUNK_VALUES = 1 << 14 };

/* A count and a mean for each channel. */
typedef struct {
    double *counts, *means;
} tally;

typedef struct {
    const unbraid_data *data;
    const uint8_t *skipped;
    size_t parts, chunk;
    size_t *firsts;                 /* parts + 1 */
    tally batches, segments, whole; /* parts x BATCHES, parts and 1 */
    double *rows;                   /* per worker: chunk x channels */
} measuring;

static tally create_tally(ub_arena *arena, size_t size) {
    return (tally){UB_NEW(arena, size, double), UB_NEW(arena, size, double)};
}

static void measure_batch(void *context, size_t index, size_t worker) {
    const measuring *work = context;
    const size_t channels = work->data->channels;
    const size_t *firsts = work->firsts + index / BATCHES;
    const size_t length = firsts[1] - firsts[0];
    const size_t end = firsts[0] + length * (index % BATCHES + 1) / BATCHES;
    double *rows = work->rows + worker * (work->chunk + 2) * channels;
    double *restrict counts = rows + work->chunk * channels;
    double *restrict sums = counts + channels;
    memset(counts, 0, 2 * channels * sizeof *counts);
    for (size_t t = firsts[0] + length * (index % BATCHES) / BATCHES; t < end; t += work->chunk) {
        const size_t count = ub_min(work->chunk, end - t);
        ub_data_read(work->data, t, count, rows);
        for (size_t row = 0; row < count; row++) {
            const bool kept = work->skipped == NULL || !work->skipped[t + row];
            for (size_t c = 0; kept && c < channels; c++) {
                const double value = rows[row * channels + c];
                counts[c] += fabs(value) <= DBL_MAX ? 1 : 0;
                sums[c] += fabs(value) <= DBL_MAX ? value : 0;
            }
        }
    }
    for (size_t c = 0; c < channels; c++) {
        work->batches.counts[index * channels + c] = counts[c];
        work->batches.means[index * channels + c] = sums[c] / fmax(counts[c], 1);
    }
}

/* The weighted squares of some means about their pooled mean, and the degrees of freedom. */
typedef struct {
    double squares, degrees;
} spread;

/* Pools `count` entries of `from`, `stride` apart from `first` on, into entry `place` of `to`. */
static void pool(tally from, size_t first, size_t count, size_t stride, tally to, size_t place,
                 spread *found) {
    for (size_t i = first; i < first + count * stride; i += stride) {
        const double before = to.counts[place];
        const double difference = from.means[i] - to.means[place];
        if (from.counts[i] > 0) {
            to.counts[place] += from.counts[i];
            const double share = from.counts[i] / to.counts[place];
            to.means[place] += share * difference;
            found->squares += before > 0 ? before * share * difference * difference : 0;
            found->degrees += before > 0;
        }
    }
}

/* Fills the mean F ratios over the channels: of the segments against each other, and of the whole
 * against what was expected. */
static void compare_levels(const measuring *work, const double *expected, double ratios[2]) {
    const size_t channels = work->data->channels;
    for (size_t c = 0; c < channels; c++) {
        spread within = {0};
        spread between = {0};
        for (size_t s = 0; s < work->parts; s++) {
            pool(work->batches, s * BATCHES * channels + c, BATCHES, channels, work->segments,
                 s * channels + c, &within);
        }
        pool(work->segments, c, work->parts, channels, work->whole, c, &between);
        const double count = work->whole.counts[c];
        const double mean = work->whole.means[c];
        const double rounding = count * pow(FLT_EPSILON * mean, 2) + DBL_MIN;
        const double chance =
            (within.squares / fmax(within.degrees, 1) + rounding) * (double)channels;
        if (within.degrees > 0) {
            ratios[0] += between.squares / fmax(between.degrees, 1) / chance;
            ratios[1] += expected != NULL ? count * pow(mean - expected[c], 2) / chance : 0;
        }
    }
}

static unbraid_status measure(ub_job *job, measuring *work, ub_arena *arena) {
    const unbraid_data *data = work->data;
    const size_t channels = data->channels;
    const size_t segments = ub_count_segments(data);
    work->parts = data->samples >= SHORTEST_FILE * segments ? segments : 1;
    work->chunk = ub_max(CHUNK_VALUES / channels, 1);
    work->firsts = UB_NEW(arena, work->parts + 1, size_t);
    work->batches = create_tally(arena, work->parts * BATCHES * channels);
    work->segments = create_tally(arena, work->parts * channels);
    work->whole = create_tally(arena, channels);
    work->rows = UB_NEW(arena, ub_pool_size(job->pool) * (work->chunk + 2) * channels, double);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    for (size_t s = 0; s < work->parts; s++) {
        work->firsts[s + 1] =
            work->firsts[s] + (work->parts > 1 ? data->segment_lengths[s] : data->samples);
    }
    ub_parallel(job->pool, work->parts * BATCHES, measure_batch, work);
    return UNBRAID_OK;
}

unbraid_status ub_measure_baselines(ub_job *job, const unbraid_data *data, const uint8_t *skipped,
                                    const double *expected, double *baselines, bool *own) {
    const size_t channels = data->channels;
    ub_arena arena = {0};
    measuring work = {.data = data, .skipped = skipped};
    const unbraid_status status = measure(job, &work, &arena);
    double ratios[2] = {0};
    if (status == UNBRAID_OK) {
        compare_levels(&work, expected, ratios);
    }
    /* One channel has nothing to separate, and its levels are what its states are about. */
    *own = channels > 1 && ratios[0] > PLAIN_RATIO;
    for (size_t i = 0; status == UNBRAID_OK && i < ub_count_segments(data) * channels; i++) {
        const size_t c = i % channels;
        const bool moved = work.whole.counts[c] > 0 && (*own || ratios[1] > PLAIN_RATIO);
        baselines[i] = *own && work.segments.counts[i] > 0 ? work.segments.means[i]
                       : moved || expected == NULL         ? work.whole.means[c]
                                                           : expected[c];
    }
    ub_release(&arena);
    return status;
}

void ub_level_rows(const ub_levelled *view, size_t first, size_t count, double *rows) {
    const size_t channels = view->data.channels;
    size_t segment = 0;
    for (size_t last = ub_count_segments(&view->data) - 1; segment < last;) {
        const size_t middle = (segment + last) / 2;
        if (view->ends[middle] > first) {
            last = middle;
        } else {
            segment = middle + 1;
        }
    }
    for (size_t t = 0; t < count; t++) {
        while (view->ends[segment] <= first + t) {
            segment++;
        }
        const double *baseline = view->baselines + segment * channels;
        for (size_t c = 0; c < channels; c++) {
            rows[t * channels + c] += view->level[c] - baseline[c];
        }
    }
}

static bool read_levelled(const void *context, size_t first, size_t count, double *rows) {
    const ub_levelled *view = context;
    ub_data_read(view->original, first, count, rows);
    ub_level_rows(view, first, count, rows);
    return true;
}

const unbraid_data *ub_level(ub_levelled *view, ub_arena *arena, const unbraid_data *data,
                             const double *baselines, const double *level) {
    *view = (ub_levelled){.data = *data, .original = data, .baselines = baselines, .level = level};
    if (baselines == NULL) {
        return data;
    }
    view->data.values = NULL;
    view->data.read = read_levelled;
    view->data.read_context = view;
    view->ends = UB_NEW(arena, ub_count_segments(data), size_t);
    for (size_t s = 0, end = 0; view->ends != NULL && s < ub_count_segments(data); s++) {
        end += data->segment_lengths != NULL ? data->segment_lengths[s] : data->samples;
        view->ends[s] = end;
    }
    return &view->data;
}
