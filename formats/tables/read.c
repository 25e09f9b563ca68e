/* From a table's text to a recording. */
#include <stdlib.h>
#include <string.h>

#include "tables/table.h"
#include "text/encoding.h"

/* Parts "Fz [uV]" or "Fz (uV)" into name and unit. */
static void name_channel(const ub_input *input, const ub_table *table, size_t column) {
    ub_channel *channel = &input->recording->channels[column];
    channel->name = table->names[column];
    const char *text = table->units != NULL ? table->units[column] : "";
    if (text[strspn(text, "-*")] != '\0') {
        const char *unit = ub_as_unit(input->arena, text);
        channel->unit = unit != NULL ? unit : text;
        return;
    }
    const char *square = strrchr(channel->name, '['),
               *open = square ? square : strrchr(channel->name, '(');
    const char *unit = open != NULL && open > channel->name ? ub_as_unit(input->arena, open) : NULL;
    const bool spaced = unit != NULL && square != NULL && open[-1] == ' '; /* "x[0]" is a name */
    if (unit != NULL && (spaced || ub_as_unit(input->arena, unit) != NULL)) {
        channel->name = ub_decode_field(input->arena,
                                        (ub_bytes){channel->name, (size_t)(open - channel->name)});
        channel->unit = unit;
    }
}

/* A column with text may still be left out, so its fault waits until the signal is chosen. Only the
 * first few get a line number, as each costs a pass through the file. */
static void describe_flaws(const ub_input *input, const ub_table *table,
                           const ub_column_census *census) {
    ub_bytes *cells = UB_NEW(input->arena, table->columns, ub_bytes);
    size_t counted = 0;
    for (size_t c = 0; c < input->recording->channel_count && cells != NULL; c++) {
        ub_channel *channel = &input->recording->channels[c];
        channel->wordy = census[c].first_text != SIZE_MAX;
        if (!channel->wordy) {
            continue;
        }
        const ub_bytes row = table->rows[census[c].first_text];
        const char *name =
            channel->name[0] != '\0' ? channel->name : ub_print(input->arena, "ch%zu", c);
        if (counted++ >= 16) {
            channel->flaw =
                ub_print(input->arena, "%s: the column %s holds text", input->path, name);
            continue;
        }
        ub_split_row(row, table->separator, cells, c + 1);
        channel->flaw = ub_print(
            input->arena,
            "%s: line %zu, column %s: \"%s\" is not a number. Mend it, mark it as NaN, or "
            "--exclude the column",
            input->path, ub_line_number(table, row), name,
            ub_decode_field(input->arena, (ub_bytes){cells[c].start, ub_min(cells[c].size, 40)}));
    }
}

static int by_place(const void *a, const void *b) {
    const char *left = ((const ub_aside *)a)->line.start,
               *right = ((const ub_aside *)b)->line.start;
    return (left > right) - (left < right);
}

unbraid_status ub_read_table(const ub_input *input) {
    ub_table *table = UB_NEW(input->arena, 1, ub_table);
    if (table == NULL) {
        return UB_NO_MEMORY(input->error);
    }
    ub_column_census *census = NULL;
    UB_TRY(ub_decode_file(input, input->bytes, &table->text));
    UB_TRY(ub_find_rows(input, table));
    UB_TRY(ub_find_dialect(input, table));
    UB_TRY(ub_find_body(input, table));
    if (table->row_count == 0) {
        return UB_REFUSE(input, "it has no rows of numbers");
    }
    UB_TRY(ub_parse_rows(input, table, &census));

    size_t channels = table->columns; /* a separator at the end of each row makes no column */
    while (channels > 1 && census[channels - 1].counts[UB_CELL_MISSING] == table->row_count &&
           (table->names == NULL ? channels > table->least_cells
                                 : table->names[channels - 1][0] == '\0')) {
        channels--;
    }
    UB_TRY(ub_add_channels(input, channels, table->row_count, 0));
    ub_recording *recording = input->recording;
    ub_lay_out(recording,
               (ub_piece){.start = (const char *)table->values,
                          .storage = UB_F64,
                          .stride = (ptrdiff_t)(table->columns * sizeof(double)),
                          .table = table},
               sizeof(double));
    for (size_t c = 0; c < channels; c++) {
        recording->channels[c].pieces->column = c;
        if (table->names != NULL) {
            name_channel(input, table, c);
        }
    }
    recording->format = "table";
    recording->named = table->names != NULL;
    recording->origin->table = table;
    describe_flaws(input, table, census);
    ub_put_in_order(input, table, census);
    ub_assign_roles(input, table, census);
    ub_apply_layout(ub_find_layout(input->arena, table), recording);
    ub_take_out_events(input, table, census);
    if (table->aside_count > 1) {
        qsort(table->asides, table->aside_count, sizeof *table->asides, by_place);
    }
    ub_read_clock(input, table);
    return UNBRAID_OK;
}
