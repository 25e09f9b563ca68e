#include "prepare/screen.h"

#include <math.h>
#include <string.h>

#include "base/data.h"
#include "base/linalg.h"
#include "base/marks.h"
#include "prepare/samples.h"

/* A glitch leaves its neighbours by this many standard deviations, and is back within this many
 * samples. Heartbeats and blinks are too frequent for that: they widen the deviation itself. */
static const double GLITCH_DEVIATIONS = 30;
enum { GLITCH_SAMPLES = 8 };

/* Spikes that share one pattern over the channels this often are a sparse source. */
enum { RECURRENCES = 10, PATTERNS = 256 };

/* A chunk is read at once, and a group of samples is put to the quick test at once. */
enum { CHUNK_VALUES = 1 << 15, GROUP_VALUES = 256 };

/* What the scan sees at a sample. */
enum { SEEN_MISSING = 1, SEEN_RAIL = 2, SEEN_JUMP = 4, SEEN_REPEAT = 8 };

typedef struct {
    const unbraid_data *data;
    const ub_channel_survey *channels;
    const ub_sample_kernels *kernels;
    double *jump_limit, *low, *high; /* group x channels: the same for each sample */
    size_t chunk, group;             /* in samples */
    size_t present;                  /* channels that are not absent */
    double *rows;                    /* per worker: (chunk + 1) x channels */
    uint8_t *seen, *starts, *skipped;
} screening;

static unsigned look_closely(const screening *work, const double *row, const double *before) {
    unsigned seen = 0;
    for (size_t c = 0; c < work->data->channels; c++) {
        if (!work->channels[c].absent) {
            seen |= isfinite(row[c]) ? 0U : SEEN_MISSING;
            seen |= row[c] == work->low[c] || row[c] == work->high[c] ? SEEN_RAIL : 0U;
            seen |= fabs(row[c] - before[c]) > work->jump_limit[c] ? SEEN_JUMP : 0U;
        }
    }
    return seen;
}

static bool repeats(const screening *work, const double *row, const double *before) {
    size_t c = 0;
    while (c < work->data->channels && (row[c] == before[c] || work->channels[c].absent)) {
        c++;
    }
    return c == work->data->channels;
}

/* `before` is the sample before the `count` that are looked at, and they follow it. */
static void scan_group(const screening *work, const double *before, size_t count, uint8_t *seen) {
    const size_t channels = work->data->channels;
    const ub_limits limits = {count * channels, work->jump_limit, work->low, work->high};
    const size_t equal = work->kernels->count_repeats(limits, before + channels, before);
    for (size_t t = 0; equal >= work->present && t < count; t++, before += channels) {
        seen[t] =
            (uint8_t)((equal == SIZE_MAX ? look_closely(work, before + channels, before) : 0) |
                      (repeats(work, before + channels, before) ? SEEN_REPEAT : 0U));
    }
}

static void scan_chunk(void *context, size_t index, size_t worker) {
    const screening *work = context;
    const size_t channels = work->data->channels;
    const size_t start = index * work->chunk;
    const size_t end = ub_min(start + work->chunk, work->data->samples);
    const size_t first = ub_max(start, 1);
    memset(work->seen + start, 0, end - start);
    memset(work->skipped + start, UB_KEPT, end - start);
    const double *rows = ub_data_view(work->data, first - 1, end - first + 1,
                                      work->rows + worker * (work->chunk + 1) * channels);
    if (start == 0) {
        work->seen[0] = (uint8_t)look_closely(work, rows, rows);
    }
    for (size_t t = first; t < end; t += work->group) {
        scan_group(work, rows + (t - first) * channels, ub_min(work->group, end - t),
                   work->seen + t);
    }
}

static size_t next_seen(const screening *work, unsigned what, size_t t) {
    return ub_next_mark(work->seen, what, t, work->data->samples);
}

/* The end of the run of equal samples that begins at `first`. */
static size_t run_end(const screening *work, size_t first) {
    size_t end = first + 1;
    while (end < work->data->samples && (work->seen[end] & SEEN_REPEAT)) {
        end++;
    }
    return end;
}

/* Whether each channel has a value at sample t that it also keeps by itself, as when it is off. */
static bool is_at_rest(const screening *work, size_t t) {
    bool resting = true;
    ub_data_read(work->data, t, 1, work->rows);
    for (size_t c = 0; c < work->data->channels; c++) {
        const ub_channel_survey *channel = &work->channels[c];
        resting =
            resting && (channel->absent || channel->discrete || work->rows[c] == channel->rest);
    }
    return resting;
}

/* Noise-free discrete sources repeat all the time, so a dropout is a run far longer than the
 * median: a geometric length passes 16 medians once in 65,536 runs. */
static void mark_dropouts(const screening *work) {
    const size_t samples = work->data->samples;
    size_t octaves[64] = {samples};
    size_t runs = samples;
    for (size_t t = next_seen(work, SEEN_REPEAT, 1); t < samples;) {
        const size_t end = run_end(work, t - 1);
        octaves[64 - __builtin_clzll(end - t)]++;
        octaves[0] -= end - t + 1;
        runs -= end - t;
        t = next_seen(work, SEEN_REPEAT, end);
    }
    size_t octave = 0;
    for (size_t shorter = octaves[0]; 2 * shorter < runs;) {
        shorter += octaves[++octave];
    }
    for (size_t t = runs < samples ? next_seen(work, SEEN_REPEAT, 1) : samples; t < samples;) {
        const size_t first = t - 1;
        const size_t end = run_end(work, first);
        if (end - first >= (size_t)16 << octave && !is_at_rest(work, first)) {
            memset(work->skipped + first, UB_DROPOUT, end - first);
        }
        t = next_seen(work, SEEN_REPEAT, end);
    }
}

static bool continues(const screening *work, size_t t) {
    return t > 0 && t < work->data->samples && !work->starts[t] && !work->skipped[t] &&
           !work->skipped[t - 1];
}

/* The samples [*first, *end) that the jump into sample t belongs to. They are none if the channels
 * step to a new level and stay there. */
static void delimit_spike(const screening *work, size_t t, size_t *first, size_t *end) {
    double *before = work->rows;
    double *row = before + work->data->channels;
    ub_data_read(work->data, t - 1, 1, before);
    *first = t;
    size_t start = t - 1;
    while (continues(work, start) && t - start <= GLITCH_SAMPLES) {
        start--;
    }
    for (*end = t + 1; *end <= t + GLITCH_SAMPLES; ++*end) {
        if (!continues(work, *end)) {
            return;
        }
        ub_data_read(work->data, *end, 1, row);
        if (!(look_closely(work, row, before) & SEEN_JUMP)) {
            return;
        }
    }
    *first = t - start <= GLITCH_SAMPLES ? start : t;
    *end = t;
}

/* The direction of the jump into sample t, as a unit vector over scaled channels. */
static void read_pattern(const screening *work, size_t t, double *pattern) {
    const size_t channels = work->data->channels;
    ub_data_read(work->data, t - 1, 2, work->rows);
    double largest = 0;
    for (size_t c = 0; c < channels; c++) {
        const double change = work->rows[channels + c] - work->rows[c];
        pattern[c] = work->channels[c].absent ? 0 : change / work->jump_limit[c];
        largest = fmax(largest, fabs(pattern[c]));
    }
    double squares = 0;
    for (size_t c = 0; c < channels; c++) {
        squares += (pattern[c] / largest) * (pattern[c] / largest);
    }
    for (size_t c = 0; c < channels; c++) {
        pattern[c] /= largest * sqrt(squares);
    }
}

static size_t next_jump(const screening *work, size_t t) {
    t = next_seen(work, SEEN_JUMP, t);
    while (t < work->data->samples && !continues(work, t)) {
        t = next_seen(work, SEEN_JUMP, t + 1);
    }
    return t;
}

/* `patterns` has room for PATTERNS + 1 of them. */
static void mark_glitches(const screening *work, double *patterns) {
    const size_t channels = work->data->channels;
    size_t known = 0;
    for (size_t t = next_jump(work, 1); t < work->data->samples && known < PATTERNS;
         t = next_jump(work, t + GLITCH_SAMPLES + 1)) {
        read_pattern(work, t, patterns + known++ * channels);
    }
    double *own = patterns + PATTERNS * channels;
    for (size_t t = known > 0 ? next_jump(work, 1) : SIZE_MAX; t < work->data->samples;) {
        size_t first = 0;
        size_t end = 0;
        delimit_spike(work, t, &first, &end);
        read_pattern(work, t, own);
        size_t alike = 0;
        for (size_t i = 0; i < known && alike < RECURRENCES; i++) {
            alike += fabs(ub_dot(channels, own, patterns + i * channels)) > 0.99;
        }
        if (alike < RECURRENCES) {
            memset(work->skipped + first, UB_GLITCH, end - first);
            work->starts[t] = 1;
        }
        t = next_jump(work, end + 1);
    }
}

/* Clipping that takes most of the recording leaves nothing better to fit than all of it. */
static void mark_clipping(const screening *work) {
    const size_t samples = work->data->samples;
    size_t clipped = 0;
    for (size_t t = 0; (t = next_seen(work, SEEN_RAIL, t)) < samples; t++) {
        clipped += !work->skipped[t];
    }
    if (clipped == 0 || 2 * clipped >= ub_count_skipped(work->skipped, samples, UB_KEPT)) {
        return;
    }
    for (size_t t = 0; (t = next_seen(work, SEEN_RAIL, t)) < samples; t++) {
        work->skipped[t] = work->skipped[t] ? work->skipped[t] : UB_CLIPPED;
    }
}

static void mark_gaps(const screening *work) {
    const size_t samples = work->data->samples;
    const uint8_t *unusable = work->data->unusable;
    for (size_t t = 0; (t = next_seen(work, SEEN_MISSING, t)) < samples; t++) {
        work->skipped[t] = UB_MISSING;
    }
    for (size_t t = 0; (t = ub_next_mark(unusable, UB_ANY_MARK, t, samples)) < samples; t++) {
        work->skipped[t] = UB_MARKED_UNUSABLE;
    }
}

unbraid_status ub_screen(ub_job *job, const unbraid_data *data, const ub_channel_survey *channels,
                         uint8_t *starts, uint8_t *skipped) {
    const size_t count = data->channels;
    ub_arena arena = {0};
    screening work = {.data = data, .channels = channels, .starts = starts};
    work.skipped = skipped;
    work.kernels = ub_sample_kernels_for(ub_best_isa());
    work.chunk = ub_min(CHUNK_VALUES / count, data->samples);
    work.rows = UB_NEW(&arena, ub_pool_size(job->pool) * (work.chunk + 1) * count, double);
    work.group = ub_divide_up(GROUP_VALUES, count);
    work.jump_limit = UB_NEW(&arena, work.group * count, double);
    work.low = UB_NEW(&arena, work.group * count, double);
    work.high = UB_NEW(&arena, work.group * count, double);
    work.seen = UB_NEW(&arena, data->samples, uint8_t);
    double *patterns = UB_NEW(&arena, (PATTERNS + 1) * count, double);
    if (arena.failed) {
        ub_release(&arena);
        return UB_NO_MEMORY(job->error);
    }
    for (size_t i = 0; i < work.group * count; i++) {
        const ub_channel_survey *channel = &channels[i % count];
        work.jump_limit[i] = channel->spread > 0 ? GLITCH_DEVIATIONS * channel->spread : INFINITY;
        work.low[i] = channel->rails[0];
        work.high[i] = channel->rails[1];
        work.present += i < count && !channel->absent;
    }
    ub_parallel(job->pool, ub_divide_up(data->samples, work.chunk), scan_chunk, &work);
    ub_data_segment_starts(data, starts);
    mark_dropouts(&work);
    mark_gaps(&work);
    mark_glitches(&work, patterns);
    mark_clipping(&work);
    ub_release(&arena);
    return UNBRAID_OK;
}

size_t ub_count_skipped(const uint8_t *skipped, size_t samples, ub_reason reason) {
    const uint8_t *first = memchr(skipped, reason, samples);
    uint32_t count = 0; /* narrow, for the vectors' sake */
    for (size_t t = first != NULL ? (size_t)(first - skipped) : samples; t < samples; t++) {
        count += skipped[t] == (uint8_t)reason;
    }
    return count;
}

void ub_note_skipped(ub_notes *notes, const uint8_t *skipped, size_t samples) {
    static const char *const reasons[UB_REASON_COUNT] = {
        [UB_MARKED_UNUSABLE] = "marked as bad",
        [UB_MISSING] = "a value is missing",
        [UB_DROPOUT] = "all channels are constant, as in padding or a dropout",
        [UB_GLITCH] = "each is an isolated glitch",
        [UB_CLIPPED] = "a channel is clipped",
    };
    for (ub_reason reason = UB_MARKED_UNUSABLE; reason < UB_REASON_COUNT; reason++) {
        const size_t count = ub_count_skipped(skipped, samples, reason);
        if (count > 0) {
            ub_note(notes, "Left %zu sample%s out of the fit: %s.", count, count == 1 ? "" : "s",
                    reasons[reason]);
        }
    }
}

void ub_record_glitches(const uint8_t *skipped, size_t samples, unbraid_model *model) {
    if (memchr(skipped, UB_GLITCH, samples) == NULL) {
        return;
    }
    size_t *glitches =
        UB_NEW(ub_model_arena(model), ub_count_skipped(skipped, samples, UB_GLITCH), size_t);
    model->fit.glitches = glitches;
    model->fit.glitch_count = 0;
    for (size_t t = 0; glitches != NULL && t < samples; t++) {
        if (skipped[t] == UB_GLITCH) {
            glitches[model->fit.glitch_count++] = t;
        }
    }
}
