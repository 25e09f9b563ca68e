/* A table's rate, start and gaps, from its time column and what its preamble states. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/order.h"
#include "recording/names.h"
#include "tables/table.h"

enum { MEDIAN_STEPS = 1024, DAY = 86400 };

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
    return found > 0 ? ub_median(found, steps) : NAN;
}

/* Steps outside `low` to `high` are gaps. */
typedef struct {
    double low;
    double high;
    double step;        /* the mean of the others */
    double uncertainty; /* of that mean, relative to it */
    bool jitters;
} pace;

static bool is_gap(const pace *found, double step) {
    return step < found->low || step > found->high;
}

/* The slope of a line through each run of times, by least squares. Where packets share a stamp, the
 * mean step is short by a part of a packet. */
static double fitted_step(const pace *found, const double *times, size_t count) {
    double spread = 0, moment = 0;
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && !isnan(times[end] - times[end - 1]) &&
               !is_gap(found, times[end] - times[end - 1])) {
            end++;
        }
        for (size_t t = first; t < end && end > first + 1; t++) {
            const double place = (double)t - (double)(first + end - 1) / 2;
            spread += place * place;
            moment += place * (times[t] - times[first]);
        }
    }
    return moment / spread;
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
        found.jitters = true;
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
    found.step = found.jitters ? fitted_step(&found, times, count) : sum / steps;
    /* What wanders by more than it advances in all, as a counter that wraps does, tells no time. */
    found.step = found.jitters && most - least > found.step * steps ? NAN : found.step;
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

/* Slow loggers are set by their interval, in seconds, minutes or hours. */
static double simplest_rate(double interval, double uncertainty) {
    const double unit = interval > 3500 ? 3600 : interval > 58 ? 60 : 1;
    return interval > 1 ? 1 / (unit * simplest(interval / unit, uncertainty))
                        : simplest(1 / interval, uncertainty);
}

/* Whether a step of so many days is one that a logger would be set to. */
static bool is_usual_interval(double days) {
    static const double SECONDS[] = {0.1, 0.2, 0.25, 0.5, 1,   2,   5,   10,   15,
                                     20,  30,  60,   120, 300, 600, 900, 1800, 3600};
    for (size_t i = 0; i < sizeof SECONDS / sizeof *SECONDS; i++) {
        if (fabs(days * DAY / SECONDS[i] - 1) < 0.005) {
            return true;
        }
    }
    return false;
}

/* The day that is 1 January 1970, if the times count days as spreadsheets or MATLAB do; else 0.
 * Seconds since midnight have the same size as the former, so the name or the step must tell. */
static double day_of_1970(const char *name, double first, double step) {
    static const double EPOCHS[] = {25569, 719529};
    const bool named = ub_has_word(name, " date datetime datum datenum fecha day serial excel ");
    for (size_t i = 0; i < sizeof EPOCHS / sizeof *EPOCHS; i++) {
        const double year = 1970 + (first - EPOCHS[i]) / 365.25;
        if (named ? year > 1930 && year < 2100
                  : year > 1990 && year < 2060 && is_usual_interval(step)) {
            return EPOCHS[i];
        }
    }
    return 0;
}

/* The first row's cell, if it is a date or a time. */
static bool first_time(const ub_input *input, const ub_table *table, size_t column,
                       ub_start *time) {
    ub_bytes *cells = UB_NEW(input->arena, column + 1, ub_bytes);
    return cells != NULL &&
           ub_split_row(table->rows[0], table->separator, cells, column + 1) > column &&
           ub_parse_ordered_time(cells[column], table->habits[column].order, time);
}

static bool is_time_of_day(ub_start time) {
    return !time.known && time.seconds >= 0 && time.seconds < 100 * DAY;
}

/* A time of day takes its days from a column of dates, or else wraps at midnight. */
static void add_days(const ub_input *input, const ub_table *table, double *times) {
    ub_recording *recording = input->recording;
    for (size_t c = 0; c < recording->channel_count; c++) {
        ub_start date;
        if (recording->channels[c].type == UB_CLOCK && table->habits[c].full &&
            first_time(input, table, c, &date) && !is_time_of_day(date) &&
            date.seconds % DAY == 0) {
            recording->start = date.known && isfinite(times[0])
                                   ? ub_start_at(ub_seconds_of(date) + times[0])
                                   : recording->start;
            for (size_t t = 0; t < table->row_count; t++) {
                times[t] +=
                    floor((table->values[t * table->columns + c] - table->values[c]) / DAY) * DAY;
            }
            return;
        }
    }
    double days = 0;
    for (size_t t = 1; t < table->row_count; t++) {
        days += times[t] + days - times[t - 1] < -DAY / 2.0 ? DAY : 0;
        times[t] += days;
    }
}

/* Some loggers stamp whole seconds in one column, and their parts in another. */
static void add_seconds(const ub_recording *recording, double unit, double *times) {
    size_t clocks = 0;
    for (size_t c = 0; c < recording->channel_count; c++) {
        clocks += recording->channels[c].type == UB_CLOCK;
    }
    bool within = clocks > 1;
    for (size_t t = 0; t < recording->data.samples && within; t++) {
        within = times[t] >= 0 && times[t] * unit < 1;
    }
    double passed = 0;
    for (size_t t = 1; t < recording->data.samples && within; t++) {
        passed += (times[t] + passed - times[t - 1]) * unit < -0.5 ? round(1 / unit) : 0;
        times[t] += passed;
    }
}

/* Reads the times, and the start where they tell it. Returns their unit in seconds, or 0. */
static double read_times(const ub_input *input, const ub_table *table, const ub_channel *clock,
                         double *times) {
    ub_recording *recording = input->recording;
    ub_read_channel(clock, 0, clock->samples, times, 1);
    for (size_t t = 0; t < clock->samples; t++) {
        times[t] = isinf(times[t]) ? NAN : times[t];
    }
    ub_start first = {0};
    if (first_time(input, table, clock->pieces->column, &first)) {
        recording->start = first.known ? first : recording->start;
        if (is_time_of_day(first)) {
            add_days(input, table, times);
        }
        return 1;
    }
    const double named = ub_time_unit(clock->unit[0] != '\0' ? clock->unit : clock->name);
    const double since_1970 = unix_unit(times[0]);
    if (since_1970 > 0 && (named == 0 || named == since_1970)) {
        recording->start = ub_start_at(times[0] * since_1970);
        return since_1970;
    }
    const double epoch = day_of_1970(
        clock->name, times[0], median_step(times, clock->samples, ub_min(clock->samples / 2, 256)));
    if (epoch > 0 && (named == 0 || named == DAY)) {
        recording->start = ub_start_at(round((times[0] - epoch) * DAY * 100) / 100);
        return DAY;
    }
    if (named > 0 && named < 1) {
        add_seconds(recording, named, times);
    }
    return named;
}

/* The unit in which a bare clock agrees with the stated rate; else 0. */
static double agreeing_unit(double step, double rate) {
    static const double UNITS[] = {1, 1e-3, 1e-6, 1e-9, 60, 3600, DAY};
    for (size_t i = 0; i < sizeof UNITS / sizeof *UNITS; i++) {
        if (fabs(step * UNITS[i] * rate - 1) < 0.1) {
            return UNITS[i];
        }
    }
    return 0;
}

/* The stated rate is exact, but may be the device's from before an export thinned the rows, or
 * another sensor's. So a clock that plainly disagrees prevails. */
static void choose_rate(const ub_input *input, const char *name, const pace *found, double unit,
                        const char *assumption) {
    unbraid_data *data = &input->recording->data;
    const double measured = unit > 0 ? simplest_rate(found->step * unit, found->uncertainty) : 0;
    const bool quiet = input->options->rate > 0;
    if (data->rate == 0 && !quiet) {
        measured > 0
            ? UB_NOTE(input, "The rate, %.10g Hz, is from %s%s.", measured, name, assumption)
            : UB_NOTE(input, "The rate is unknown, as %s has no unit; --rate gives it.", name);
        data->rate = measured;
    } else if (measured > 0 && !quiet &&
               fabs(log(measured / data->rate)) > (found->jitters ? 0.6 : 0.1)) {
        UB_NOTE(input,
                "The rate, %.10g Hz, is from %s%s, though the lines above the table say %g Hz.",
                measured, name, assumption, data->rate);
        data->rate = measured;
    }
}

/* Onsets count samples as yet. */
static void follow_clock(const ub_input *input, const ub_table *table, const ub_channel *clock,
                         double *times) {
    ub_recording *recording = input->recording;
    double unit = read_times(input, table, clock, times);
    const pace found = find_pace(times, clock->samples);
    if (!(found.step > 1e-15 && found.step < 1e18)) {
        return;
    }
    const char *name = clock->name[0] != '\0' ? clock->name : "the time column";
    unit = unit > 0 ? unit : agreeing_unit(found.step, table->rate);
    /* Bare steps of 1 or more may be seconds, milliseconds or samples. */
    const bool assumed = unit == 0 && found.step < 0.9;
    unit = assumed ? 1 : unit;
    choose_rate(input, name, &found, unit,
                assumed       ? ", taken as seconds"
                : unit == DAY ? ", which counts days"
                              : "");
    for (size_t t = 1; t < clock->samples; t++) {
        const double step = times[t] - times[t - 1];
        if (is_gap(&found, step)) {
            ub_add_break(recording, (double)t, (step - found.step) * unit);
        }
    }
    if (recording->break_count > 0) {
        UB_NOTE(input, "A new segment begins at each jump in %s (%zu).", name,
                recording->break_count);
    }
}

/* Of a date and a time column, the one that moves between most rows is the finer. */
static const ub_channel *finest_clock(const ub_recording *recording) {
    const ub_channel *best = NULL;
    double best_moves = 0;
    for (size_t c = 0; c < recording->channel_count; c++) {
        const ub_channel *channel = &recording->channels[c];
        double times[MEDIAN_STEPS], moves = 0;
        const size_t count = channel->type == UB_CLOCK ? ub_min(channel->samples, MEDIAN_STEPS) : 0;
        ub_read_channel(channel, 0, count, times, 1);
        for (size_t t = 1; t < count; t++) {
            moves += fabs(times[t] - times[t - 1]) > 0;
        }
        if (moves > 1.5 * best_moves) {
            best = channel;
            best_moves = moves;
        }
    }
    return best;
}

/* A block begins a segment, unless the clock's jump has done so. */
static void break_at_blocks(ub_recording *recording, const ub_table *table) {
    const size_t jumps = recording->break_count, rows = table->row_count;
    size_t before = 0, jump = 0; /* the rows and the jumps that lie earlier in the file */
    for (const ub_aside *next = table->asides; next < table->asides + table->aside_count; next++) {
        while (before < rows &&
               table->rows[table->reversed ? rows - 1 - before : before].start < next->line.start) {
            before++;
        }
        const double onset = (double)(table->reversed ? rows - before : before);
        while (!table->reversed && jump < jumps && recording->breaks[jump].onset < onset) {
            jump++;
        }
        const bool known = jump < jumps && recording->breaks[jump].onset == onset;
        if (next->kind == UB_ASIDE_NEW_BLOCK && before < rows && !known) {
            ub_add_break(recording, onset, 0);
        }
    }
}

void ub_read_clock(const ub_input *input, const ub_table *table) {
    ub_recording *recording = input->recording;
    recording->data.rate = table->rate;
    recording->start = table->start;
    const ub_channel *clock = finest_clock(recording);
    ub_arena scratch = {0};
    double *times = clock != NULL ? UB_NEW(&scratch, clock->samples, double) : NULL;
    if (times != NULL) {
        follow_clock(input, table, clock, times);
    }
    input->arena->failed |= scratch.failed;
    ub_release(&scratch);
    if (table->aside_count > 0) {
        break_at_blocks(recording, table);
    }
    const double rate = recording->data.rate;
    for (size_t c = 0; c < recording->channel_count; c++) {
        recording->channels[c].rate = rate;
    }
    for (size_t i = 0; i < recording->break_count; i++) {
        recording->breaks[i].onset /= ub_rate_or_one(rate);
    }
    for (size_t i = 0; i < recording->annotation_count; i++) {
        recording->annotations[i].onset /= ub_rate_or_one(rate);
    }
}
