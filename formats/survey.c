#include "survey.h"

#include <math.h>

enum { MAX_DECIMALS = 9, RUN = 256, COLUMNS_PER_TASK = 8 };

typedef struct {
    ub_range range;
    double scale;        /* a power of ten that makes every value whole so far; 0 if none does */
    double log_movement; /* summed over runs, so that glitches hardly count */
    size_t runs;
} tally;

static bool on_levels(const double *values, size_t count, size_t stride, double step, double offset,
                      double tolerance) {
    const double inverse = 1 / step;
    bool off = false;
    for (size_t t = 0; t < count; t++) {
        const double level = (values[t * stride] - offset) * inverse;
        off |= fabs(level - ub_nearest(level)) > tolerance + fabs(level) * 0x1p-50; /* NaN passes */
    }
    return !off;
}

static void tally_run(tally *sum, const double *values, size_t count, size_t stride) {
    ub_range *range = &sum->range;
    double low = range->low, high = range->high, previous = values[0], movement = 0;
    size_t moves = 0;
    bool single = range->single;
    for (size_t t = 0; t < count; t++) {
        const double value = values[t * stride];
        if (!isfinite(value)) {
            range->missing++;
            continue;
        }
        low = value < low ? value : low;
        high = value > high ? value : high;
        single &= (float)value == value;
        movement += fabs(value - previous);
        moves += value != previous;
        previous = value;
    }
    range->low = low;
    range->high = high;
    range->single = single;
    if (movement > 0 && isfinite(movement)) {
        sum->log_movement += log(movement / (double)moves);
        sum->runs++;
    }
    range->input_levels =
        range->input_levels && on_levels(values, count, stride, range->step, range->offset, 1e-6);
    while (sum->scale > 0 && !on_levels(values, count, stride, 1 / sum->scale, 0, 0)) {
        sum->scale = sum->scale < pow(10, MAX_DECIMALS) ? sum->scale * 10 : 0;
    }
}

typedef struct {
    const ub_writer *writer;
    tally *tallies;
    size_t count;
} survey;

/* A task takes a cache line's worth of columns. */
static void tally_columns(void *context, size_t index, size_t worker) {
    (void)worker;
    const survey *job = context;
    const ub_writer *writer = job->writer;
    const size_t columns = writer->column_count;
    const size_t end = ub_min((index + 1) * COLUMNS_PER_TASK, columns);
    for (size_t t = 0; t < job->count; t += RUN) {
        for (size_t c = index * COLUMNS_PER_TASK; c < end; c++) {
            if (!ub_has_other_rate(writer, c)) {
                tally_run(&job->tallies[c], writer->rows + t * columns + c,
                          ub_min(RUN, job->count - t), columns);
            }
        }
    }
}

static unbraid_status tally_block(ub_writer *writer, size_t first, size_t count, void *context) {
    (void)first;
    survey job = {writer, context, count};
    ub_parallel(writer->pool, ub_divide_up(writer->column_count, COLUMNS_PER_TASK), tally_columns,
                &job);
    return UNBRAID_OK;
}

static void tally_channel(tally *sum, const ub_channel *channel) {
    double values[RUN];
    for (size_t t = 0; t < channel->samples; t += RUN) {
        const size_t count = ub_min(RUN, channel->samples - t);
        ub_read_channel(channel, t, count, values, 1);
        tally_run(sum, values, count, 1);
    }
}

static ub_range conclude(const tally *sum) {
    ub_range range = sum->range;
    if (range.low > range.high) {
        range.low = range.high = 0;
    }
    if (!range.input_levels) {
        const bool countable = sum->scale * fmax(-range.low, range.high) < 0x1p48;
        range.step = sum->scale > 0 && countable ? 1 / sum->scale : 0;
        range.offset = 0;
    }
    range.movement = sum->runs > 0 ? exp(sum->log_movement / (double)sum->runs) : 0;
    return range;
}

unbraid_status ub_survey(ub_writer *writer, ub_range **ranges) {
    tally *tallies = UB_NEW(writer->arena, writer->column_count, tally);
    *ranges = UB_NEW(writer->arena, writer->column_count, ub_range);
    if (writer->arena->failed) {
        return UB_NO_MEMORY(writer->error);
    }
    for (size_t c = 0; c < writer->column_count; c++) {
        const ub_channel *channel = writer->columns[c].channel;
        const double step = channel != NULL ? ub_channel_step(channel) : 0;
        tallies[c] = (tally){.range = {.low = INFINITY,
                                       .high = -INFINITY,
                                       .step = step,
                                       .offset = channel != NULL ? channel->pieces->offset : 0,
                                       .input_levels = step > 0,
                                       .single = true},
                             .scale = 1};
    }
    UB_TRY(ub_visit_blocks(writer, tally_block, tallies));
    for (size_t c = 0; c < writer->column_count; c++) {
        if (ub_has_other_rate(writer, c)) {
            tally_channel(&tallies[c], writer->columns[c].channel);
        }
        (*ranges)[c] = conclude(&tallies[c]);
    }
    return UNBRAID_OK;
}

unbraid_status ub_allow_rounding(const ub_writer *writer, size_t column, const ub_range *range,
                                 double step, const char *instead) {
    const ub_column *rounded = &writer->columns[column];
    if (rounded->carried && rounded->channel->type >= UB_TRIGGER) {
        return UB_CANNOT_HOLD(writer,
                              "this format cannot hold the values of %s, which is %s. Write %s",
                              rounded->name, rounded->channel->left_out, instead);
    }
    if (writer->output->may_round) {
        return UNBRAID_OK;
    }
    if (writer->output->content == UB_CONVERTED) {
        return UB_CANNOT_HOLD(writer,
                              "this format would round the values of %s. Write %s, or give --round",
                              rounded->name, instead);
    }
    /* Rounding errors have 0.29 of the step: past this, they would be a seventh of the detail. */
    const double input_step = rounded->channel != NULL ? ub_channel_step(rounded->channel) : 0;
    if (step > range->movement / 2 && range->movement > 0 && step > 2 * input_step) {
        return UB_CANNOT_HOLD(
            writer,
            "%s spans %g to %g, so this format would round it to steps of %.3g, while it "
            "changes by about %.3g a sample. Write %s",
            rounded->name, range->low, range->high, step, range->movement, instead);
    }
    return UNBRAID_OK;
}
