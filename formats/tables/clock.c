/* A table's rate, start and gaps, from its comments and its time column. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "tables/table.h"
#include "text/encoding.h"
#include "text/number.h"

enum { MEDIAN_STEPS = 1024, DAY = 86400 };

/* From a line such as "%Sample Rate = 250 Hz"; 0 if it says nothing of the kind. */
static double declared_rate(ub_arena *arena, ub_bytes line) {
    static const char *const PHRASES[] = {"sample rate",        "sampling rate",   "samplerate",
                                          "sample_rate",        "sampling_rate",   "samplingrate",
                                          "sampling frequency", "sample frequency"};
    const char *text = ub_decode_field(arena, (ub_bytes){line.start, ub_min(line.size, 200)});
    for (size_t i = 0; i < sizeof PHRASES / sizeof *PHRASES; i++) {
        const char *next = strcasestr(text, PHRASES[i]);
        if (next == NULL) {
            continue;
        }
        next += strlen(PHRASES[i]);
        next += strspn(next, " :=,;\"([])HhZz");
        double rate = 0;
        next = ub_scan_number(next, next + strlen(next), '.', &rate);
        if (next != NULL && !(*next == ',' && isdigit((unsigned char)next[1]))) {
            rate *= strncasecmp(next + strspn(next, " "), "khz", 3) == 0 ? 1000 : 1;
            return rate > 0 && rate < 1e12 ? rate : 0;
        }
    }
    return 0;
}

/* The seconds in a unit that the column's unit or the end of its name gives; else 0. */
static double named_unit(ub_arena *arena, const ub_channel *clock) {
    static const struct {
        const char *words;
        double seconds;
    } UNITS[] = {{" s sec secs second seconds ", 1},
                 {" ms msec millis millisecond milliseconds ", 1e-3},
                 {" us \u00B5s \u03BCs usec micros microsecond microseconds ", 1e-6},
                 {" ns nanoseconds ", 1e-9},
                 {" min minutes ", 60},
                 {" h hours ", 3600}};
    const char *word = clock->unit[0] != '\0' ? clock->unit : clock->name;
    for (const char *divider = NULL; (divider = strpbrk(word, " _/.")) != NULL;) {
        word = divider + 1;
    }
    for (size_t i = 0; i < sizeof UNITS / sizeof *UNITS; i++) {
        if (strcasestr(UNITS[i].words, ub_print(arena, " %s ", word)) != NULL) {
            return UNITS[i].seconds;
        }
    }
    return 0;
}

/* The seconds in the unit of a count since 1970, which its size gives away; else 0. */
static double unix_unit(double time) {
    static const double UNITS[] = {1, 1e-3, 1e-6, 1e-9};
    for (size_t i = 0; i < sizeof UNITS / sizeof *UNITS; i++) {
        if (time * UNITS[i] > 1e9 && time * UNITS[i] < 4e9) {
            return UNITS[i];
        }
    }
    return 0;
}

static int by_size(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median of the mean steps over spans of so many rows; NaN if there is none. */
static double median_step(const double *times, size_t count, size_t span) {
    double steps[MEDIAN_STEPS];
    size_t found = 0;
    const size_t starts = count - span, tries = ub_min(starts, MEDIAN_STEPS);
    for (size_t i = 0; i < tries; i++) {
        const size_t t = i * starts / tries;
        steps[found] = (times[t + span] - times[t]) / (double)span;
        found += isfinite(steps[found]) != 0;
    }
    qsort(steps, found, sizeof *steps, by_size);
    return found > 0 ? steps[found / 2] : NAN;
}

/* Steps outside `low` to `high` are gaps. */
typedef struct {
    double low;
    double high;
    double step;        /* the mean of the others */
    double uncertainty; /* of that mean, relative to it */
} pace;

static bool is_gap(const pace *found, double step) {
    return step < found->low || step > found->high;
}

/* On a steady clock one lost sample is a gap. Devices that stamp whole packets on arrival jitter by
 * many samples, and there only a long wait is one. */
static pace find_pace(const double *times, size_t count) {
    const double usual = median_step(times, count, 1);
    size_t early = 0, late = 0;
    for (size_t t = 1; t < count; t++) {
        const double step = times[t] - times[t - 1];
        early += step < usual / 4 && step > -20 * usual;
        late += step > 1.75 * usual;
    }
    pace found = {.low = 0, .high = 1.75 * usual};
    if (!(usual > 0) || early > 1 + count / 5000 || late > 1 + count / 50) {
        const double overall = median_step(times, count, ub_min(count / 2, 256));
        found.high = fmax(100 * fmax(usual, overall), 0);
        found.low = -found.high;
    }
    double sum = 0, steps = 0, runs = 1, least = INFINITY, most = -INFINITY;
    for (size_t t = 1; t < count; t++) {
        const double step = times[t] - times[t - 1];
        if (isnan(step) || is_gap(&found, step)) {
            runs++;
            continue;
        }
        sum += step;
        steps++;
        least = step < least ? step : least;
        most = step > most ? step : most;
    }
    found.step = sum / steps;
    found.uncertainty = fmax(sqrt(runs) * (most - least) / sum, 1e-12);
    return found;
}

/* The number with the fewest digits that the measurement allows: 256, rather than 255.9993. */
static double simplest(double rate, double uncertainty) {
    for (int digits = 1; digits < 15; digits++) {
        const int exponent = (int)floor(log10(rate)) + 1 - digits;
        const double scale = pow(10, abs(exponent));
        const double rounded =
            exponent < 0 ? round(rate * scale) / scale : round(rate / scale) * scale;
        if (fabs(rounded - rate) <= fmin(uncertainty, 0.01) * rate) {
            return rounded;
        }
    }
    return rate;
}

static void set_rate(ub_recording *recording, double rate) {
    recording->data.rate = rate;
    for (size_t c = 0; c < recording->channel_count; c++) {
        recording->channels[c].rate = rate;
    }
}

/* Reads the times, and the start where they tell it. Returns their unit in seconds, or 0. */
static double read_times(const ub_input *input, const ub_table *table, const ub_channel *clock,
                         double *times) {
    ub_recording *recording = input->recording;
    const size_t column = clock->pieces->column;
    ub_read_channel(clock, 0, clock->samples, times, 1);
    for (size_t t = 0; t < clock->samples; t++) {
        times[t] = isinf(times[t]) ? NAN : times[t];
    }
    ub_bytes *cells = UB_NEW(input->arena, column + 1, ub_bytes);
    ub_start first = {0};
    if (cells != NULL &&
        ub_split_row(table->rows[0], table->separator, cells, column + 1) > column &&
        ub_parse_time(cells[column], &first)) {
        recording->start = first;
        double days = 0; /* a time of day wraps at midnight */
        for (size_t t = 1; t < clock->samples && !first.known; t++) {
            days += times[t] + days - times[t - 1] < -DAY / 2.0 ? DAY : 0;
            times[t] += days;
        }
        return 1;
    }
    const double named = named_unit(input->arena, clock), since_1970 = unix_unit(times[0]);
    if (since_1970 > 0 && (named == 0 || named == since_1970)) {
        const double seconds = times[0] * since_1970;
        recording->start = (ub_start){true, (int64_t)seconds, seconds - floor(seconds)};
        return since_1970;
    }
    return named;
}

static void follow_clock(const ub_input *input, const ub_table *table, const ub_channel *clock,
                         double *times) {
    ub_recording *recording = input->recording;
    double unit = read_times(input, table, clock, times);
    const pace found = find_pace(times, clock->samples);
    if (!(found.step > 1e-15 && found.step < 1e18)) {
        return;
    }
    const char *name = clock->name[0] != '\0' ? clock->name : "the time column";
    /* Bare steps of 1 or more may be seconds, milliseconds or samples. */
    const bool assumed = unit == 0 && found.step < 0.9;
    unit = assumed ? 1 : unit;
    if (recording->data.rate == 0 && input->options->rate == 0) {
        if (unit > 0) {
            set_rate(recording, simplest(1 / (found.step * unit), found.uncertainty));
            UB_NOTE(input, "The rate, %.10g Hz, is from %s%s.", recording->data.rate, name,
                    assumed ? ", taken as seconds" : "");
        } else {
            UB_NOTE(input, "The rate is unknown, as %s has no unit; --rate gives it.", name);
        }
    }
    for (size_t t = 1; t < clock->samples; t++) {
        const double step = times[t] - times[t - 1];
        if (is_gap(&found, step)) {
            ub_add_break(recording, (double)t / ub_rate_or_one(recording->data.rate),
                         (step - found.step) * unit);
        }
    }
    if (recording->break_count > 0) {
        UB_NOTE(input, "A new segment begins at each jump in %s (%zu).", name,
                recording->break_count);
    }
}

void ub_read_clock(const ub_input *input, const ub_table *table) {
    ub_recording *recording = input->recording;
    for (size_t i = 0; i < ub_min(table->preamble_count, 256) && recording->data.rate == 0; i++) {
        set_rate(recording, declared_rate(input->arena, table->preamble[i]));
    }
    /* Of a date and a time column, the one that moves between most rows is the finer. */
    const ub_channel *best = NULL;
    double best_moves = 0;
    for (size_t c = 0; c < recording->channel_count; c++) {
        const ub_channel *channel = &recording->channels[c];
        double times[MEDIAN_STEPS], moves = 0;
        const size_t count = channel->type == UB_CLOCK ? ub_min(channel->samples, MEDIAN_STEPS) : 0;
        ub_read_channel(channel, 0, count, times, 1);
        for (size_t t = 1; t < count; t++) {
            moves += times[t] > times[t - 1];
        }
        if (moves > 1.5 * best_moves) {
            best = channel;
            best_moves = moves;
        }
    }
    ub_arena scratch = {0};
    double *times = best != NULL ? UB_NEW(&scratch, best->samples, double) : NULL;
    if (times != NULL) {
        follow_clock(input, table, best, times);
    }
    input->arena->failed |= scratch.failed;
    ub_release(&scratch);
    for (size_t i = 0; i < table->restart_count; i++) {
        ub_add_break(recording, (double)table->restarts[i] / ub_rate_or_one(recording->data.rate),
                     0);
    }
}
