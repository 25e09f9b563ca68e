/* Which of a table's columns are no signals. A table has no types, and its names can mislead ("T"
 * may be a temperature, "Marker1 X" a position), so the values must agree with what a name says. */
#include <math.h>

#include "recording/names.h"
#include "survey.h"
#include "tables/table.h"

/* With fewer rows, a signal could rise steadily by chance. The first rows are enough to tell. */
enum { MIN_ROWS = 8, STUDIED_ROWS = 4096 };

/* Seconds since 1970 have been past this since 2001. */
static const double UNIX_TIME = 1e9;

/* The fractions are of the steps from one finite value to the next. */
typedef struct {
    size_t steps;
    double first;
    bool whole;
    double still;
    double falling;
    double restarting; /* falling back to the first value */
    double by_one;
    double even; /* within half of the mean step */
} behaviour;

static behaviour study(const ub_channel *channel, double *values) {
    const size_t rows = ub_min(channel->samples, STUDIED_ROWS);
    ub_read_channel(channel, 0, rows, values, 1);
    size_t count = 0;
    for (size_t t = 0; t < rows; t++) {
        values[count] = values[t];
        count += isfinite(values[t]) != 0;
    }
    behaviour seen = {
        .steps = count - (count > 0), .first = values[0], .whole = values[0] == floor(values[0])};
    if (seen.steps == 0) {
        return (behaviour){.whole = true, .still = 1};
    }
    /* The mean of the steps that are neither gaps nor restarts. */
    double climb = 0, sum = 0, short_steps = 0;
    for (size_t t = 1; t < count; t++) {
        climb += fmax(values[t] - values[t - 1], 0);
    }
    for (size_t t = 1; t < count; t++) {
        const double step = values[t] - values[t - 1];
        const bool is_short = step >= 0 && step <= 2 * climb / (double)seen.steps;
        sum += is_short ? step : 0;
        short_steps += is_short;
    }
    const double mean = sum / short_steps, share = 1 / (double)seen.steps;
    for (size_t t = 1; t < count; t++) {
        const double step = values[t] - values[t - 1];
        seen.whole &= values[t] == ub_nearest(values[t]) || fabs(values[t]) > 0x1p51;
        seen.still += step == 0 ? share : 0;
        seen.falling += step < 0 ? share : 0;
        seen.restarting += step < 0 && values[t] == values[0] ? share : 0;
        seen.by_one += step == 1 ? share : 0;
        seen.even += mean > 0 && fabs(step - mean) <= mean / 2 ? share : 0;
    }
    return seen;
}

static bool agrees(ub_channel_type named, const behaviour *seen) {
    switch (named) {
    case UB_CLOCK: /* it may wrap, or start again with each trial */
        return seen->falling <= 0.15;
    case UB_COUNTER:
        return (seen->whole && seen->falling <= 0.15) || seen->still > 0.9;
    case UB_TRIGGER:
    case UB_LABEL:
        return seen->whole || seen->still > 0.5;
    default:
        return true;
    }
}

static ub_channel_type type_of_numbers(const ub_channel *channel, bool leads, size_t blocks,
                                       double *scratch) {
    const behaviour seen = study(channel, scratch);
    const ub_channel_type named = ub_type_from_name(channel->name);
    if (named != UB_SIGNAL && agrees(named, &seen)) {
        return named;
    }
    const ub_table *table = channel->pieces->table;
    const size_t column = channel->pieces->column;
    if (table->names != NULL && channel->name[0] == '\0' && column > 0 &&
        table->names[column + 1][0] == '\0' && seen.whole &&
        (seen.still > 0.5 || !table->habits[column].full)) { /* a cell beyond the header's */
        return UB_TRIGGER;
    }
    if (seen.steps + 1 < MIN_ROWS) {
        return UB_SIGNAL;
    }
    if (seen.whole && seen.by_one > 0.9) {
        return UB_COUNTER;
    }
    /* A slow signal can rise for long, but not as evenly as a clock. */
    const bool ticks = seen.even + leads * seen.falling > (leads ? 0.95 : 0.999) ||
                       (seen.first > UNIX_TIME && seen.still < 1);
    /* Each block starts the clock anew; in a file with no blocks, from the same value. */
    const double restarts = fmax(seen.restarting, (double)blocks / (double)seen.steps);
    const bool steady = seen.falling == 0 || (leads && seen.falling < fmin(restarts + 1e-9, 0.15));
    return steady && ticks ? UB_CLOCK : UB_SIGNAL;
}

static ub_channel_type type_of(const ub_channel *channel, const size_t *counts, bool leads,
                               size_t blocks, double *scratch) {
    if (counts[UB_CELL_MISSING] == channel->samples) {
        return UB_EMPTY;
    }
    if (counts[UB_CELL_TIME] > counts[UB_CELL_NUMBER] + counts[UB_CELL_TEXT]) {
        return UB_CLOCK;
    }
    if (counts[UB_CELL_TEXT] > counts[UB_CELL_NUMBER]) {
        const ub_channel_type named = ub_type_from_name(channel->name);
        return named >= UB_TRIGGER ? named : UB_LABEL;
    }
    return type_of_numbers(channel, leads, blocks, scratch);
}

/* A slow wave may rise all through the rows that were studied. */
static bool falls_later(const ub_channel *channel, double *values) {
    for (size_t first = STUDIED_ROWS - 1; first + 1 < channel->samples; first += STUDIED_ROWS - 1) {
        const size_t count = ub_min(STUDIED_ROWS, channel->samples - first);
        ub_read_channel(channel, first, count, values, 1);
        size_t falls = 0;
        for (size_t t = 1; t < count; t++) {
            falls += values[t] < values[t - 1];
        }
        if (falls > count / 4) {
            return true;
        }
    }
    return false;
}

void ub_assign_roles(const ub_input *input, const ub_table *table, const ub_column_census *census) {
    ub_recording *recording = input->recording;
    double *scratch = UB_NEW(input->arena, ub_min(table->row_count, STUDIED_ROWS), double);
    size_t fullest = 0, blocks = 0;
    for (size_t i = 0; i < table->aside_count; i++) {
        blocks += table->asides[i].kind == UB_ASIDE_NEW_BLOCK;
    }
    bool leads = true;
    for (size_t c = 0; c < recording->channel_count && scratch != NULL; c++) {
        ub_channel *channel = &recording->channels[c];
        channel->type = type_of(channel, census[c].counts, leads, blocks, scratch);
        if (channel->type == UB_CLOCK && !channel->wordy && falls_later(channel, scratch)) {
            channel->type = UB_SIGNAL;
        }
        if (channel->type == UB_LABEL && channel->wordy) {
            channel->left_out = "text";
        }
        leads &= channel->type >= UB_TRIGGER || !table->habits[c].full;
        fullest = channel->type < UB_TRIGGER ? ub_max(fullest, census[c].counts[UB_CELL_NUMBER])
                                             : fullest;
    }
    /* A fit uses only full rows, so one sparse column would leave it almost nothing. */
    for (size_t c = 0; c < recording->channel_count; c++) {
        ub_channel *channel = &recording->channels[c];
        if (channel->type < UB_TRIGGER && census[c].counts[UB_CELL_NUMBER] < fullest / 4) {
            channel->left_out = "mostly empty";
        }
    }
}
