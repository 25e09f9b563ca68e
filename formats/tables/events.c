/* Rows that a recorder puts between its samples, for an event or for another sensor. */
#include <math.h>
#include <string.h>

#include "tables/table.h"

typedef struct {
    const ub_input *input;
    ub_table *table;
    size_t *signals; /* their columns */
    size_t signal_count;
    ub_bytes *cells; /* of the row in hand, and then of the last sample */
} sieve;

static void list_signals(sieve *job, ub_channel_type last_type) {
    const ub_recording *recording = job->input->recording;
    for (size_t c = 0; c < recording->channel_count; c++) {
        if (recording->channels[c].type <= last_type && recording->channels[c].left_out == NULL) {
            job->signals[job->signal_count++] = c;
        }
    }
}

/* An event's row has no signal, and fills a cell that samples leave empty. A row that lacks the
 * signal and nothing else is a sample that went missing. `kept` samples came before it. */
static bool take_event(const sieve *job, size_t index, size_t kept) {
    const ub_table *table = job->table;
    for (size_t i = 0; i < job->signal_count; i++) {
        if (!isnan(table->values[index * table->columns + job->signals[i]])) {
            return false;
        }
    }
    ub_bytes *cells = job->cells, *usual = cells + table->columns;
    ub_split_row(table->rows[index], table->separator, cells, table->columns);
    ub_split_row(kept > 0 ? table->rows[kept - 1] : (ub_bytes){"", 0}, table->separator, usual,
                 table->columns);
    ub_recording *recording = job->input->recording;
    bool taken = false;
    for (size_t c = 0; c < recording->channel_count; c++) {
        const ub_channel *channel = &recording->channels[c];
        double value = 0;
        if (table->habits[c].full || (channel->type <= UB_EMG && channel->left_out == NULL) ||
            ub_read_cell(cells[c], table->marks[c], &value) == UB_CELL_MISSING ||
            ub_read_cell(usual[c], table->marks[c], &value) != UB_CELL_MISSING) {
            continue;
        }
        taken = true;
        if (channel->type == UB_TRIGGER || channel->type == UB_LABEL) {
            ub_annotate(recording,
                        (ub_annotation){.onset = (double)kept,
                                        .text = ub_cell_text(job->input->arena, cells[c])});
        }
    }
    return taken;
}

void ub_take_out_events(const ub_input *input, ub_table *table, const ub_column_census *census) {
    ub_recording *recording = input->recording;
    sieve job = {input, table, UB_NEW(input->arena, table->columns, size_t),
                 .cells = UB_NEW(input->arena, 2 * table->columns, ub_bytes)};
    if (job.signals == NULL || job.cells == NULL) {
        return;
    }
    list_signals(&job, UB_EMG);
    if (job.signal_count == 0) {
        list_signals(&job, UB_DEVICE);
    }
    if (job.signal_count == 0 ||
        census[job.signals[0]].counts[UB_CELL_NUMBER] == table->row_count) {
        return;
    }
    size_t kept = 0;
    for (size_t t = 0; t < table->row_count; t++) {
        const bool last_chance = kept == 0 && t + 1 == table->row_count;
        if (!last_chance && take_event(&job, t, kept)) {
            ub_set_aside(input->arena, table, (ub_aside){table->rows[t], UB_ASIDE_EVENT});
        } else if (kept++ < t) {
            table->rows[kept - 1] = table->rows[t];
            memcpy(table->values + (kept - 1) * table->columns, table->values + t * table->columns,
                   table->columns * sizeof(double));
        }
    }
    if (kept < table->row_count) {
        UB_NOTE(input, "Rows that hold only an event or another sensor are no samples (%zu).",
                table->row_count - kept);
    }
    table->row_count = recording->data.samples = kept;
    for (size_t c = 0; c < recording->channel_count; c++) {
        recording->channels[c].samples = recording->channels[c].pieces->count = kept;
    }
}
