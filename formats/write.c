/* From an output to the writer of its format. */
#include <string.h>
#include <strings.h>

#include "arrays/npy.h"
#include "audio/audio.h"
#include "biosignals/brainvision.h"
#include "biosignals/edf.h"
#include "biosignals/eeglab.h"
#include "files/map.h"
#include "marks.h"
#include "mat/mat.h"
#include "tables/table.h"
#include "writer.h"

/* What a format needs, and what it holds besides the values. */
enum {
    NEEDS_RATE = 1,
    HOLDS_RATES = 2,
    HOLDS_TEXT = 4,
    HOLDS_ANNOTATIONS = 8,
    HOLDS_NAMES = 16,
    HOLDS_DOUBLES = 32, /* and so any clock, and empty columns */
};

typedef struct {
    const char *extension;
    unbraid_status (*write)(ub_writer *writer);
    unsigned traits;
    size_t max_columns; /* or 0 */
} format;

static const format FORMATS[] = {
    {"npy", ub_write_npy, HOLDS_DOUBLES, 0},
    {"csv", ub_write_table, HOLDS_NAMES | HOLDS_TEXT | HOLDS_DOUBLES, 0},
    {"tsv", ub_write_table, HOLDS_NAMES | HOLDS_TEXT | HOLDS_DOUBLES, 0},
    {"txt", ub_write_table, HOLDS_NAMES | HOLDS_TEXT | HOLDS_DOUBLES, 0},
    {"dat", ub_write_table, HOLDS_NAMES | HOLDS_TEXT | HOLDS_DOUBLES, 0},
    {"wav", ub_write_wav, NEEDS_RATE, 1024},
    {"flac", ub_write_flac, NEEDS_RATE, 8},
    {"edf", ub_write_edf, NEEDS_RATE | HOLDS_RATES | HOLDS_NAMES | HOLDS_ANNOTATIONS, 9998},
    {"bdf", ub_write_bdf, NEEDS_RATE | HOLDS_RATES | HOLDS_NAMES | HOLDS_ANNOTATIONS, 9998},
    {"vhdr", ub_write_brainvision, NEEDS_RATE | HOLDS_NAMES | HOLDS_ANNOTATIONS, 0},
    {"set", ub_write_eeglab, NEEDS_RATE | HOLDS_NAMES | HOLDS_ANNOTATIONS, 0},
    {"mat", ub_write_mat, HOLDS_NAMES | HOLDS_ANNOTATIONS | HOLDS_DOUBLES, 0},
};

static const format *format_of(const char *path) {
    const bool stream = strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
    const char *extension = stream ? "csv" : strcmp(path, "/dev/null") ? ub_extension(path) : "npy";
    for (size_t i = 0; i < sizeof FORMATS / sizeof *FORMATS; i++) {
        if (strcasecmp(FORMATS[i].extension, extension) == 0) {
            return &FORMATS[i];
        }
    }
    return NULL;
}

const char *ub_natural_extension(const ub_recording *recording) {
    return recording->audio ? "wav" : recording->origin->table != NULL ? "csv" : "npy";
}

static unbraid_status check_shape(const format *chosen, const char *path, const ub_output *output,
                                  unbraid_error *error) {
    const ub_recording *recording = output->recording;
    if ((chosen->traits & NEEDS_RATE) && !((recording ? recording->data.rate : output->rate) > 0)) {
        return UB_FAIL(error, UNBRAID_BAD_DATA,
                       "%s: this format needs the sampling rate, which is unknown. Give --rate, or "
                       "write .npy or .csv",
                       path);
    }
    const bool whole = recording != NULL && output->content == UB_CLEANED;
    const size_t columns = recording == NULL || output->content == UB_NEW_COLUMNS ? output->columns
                           : whole ? recording->channel_count
                                   : recording->data.channels;
    if (chosen->max_columns > 0 && columns > chosen->max_columns) {
        return UB_FAIL(error, UNBRAID_BAD_DATA,
                       "%s: this format holds %zu channels, not %zu. Write %s", path,
                       chosen->max_columns, columns, columns <= 1024 ? ".wav or .npy" : ".npy");
    }
    const bool one_rate = whole && !(chosen->traits & HOLDS_RATES);
    for (size_t c = 0; one_rate && c < columns; c++) {
        const ub_channel *channel = &recording->channels[c];
        if (channel->samples != recording->data.samples) {
            return UB_FAIL(error, UNBRAID_BAD_DATA,
                           "%s: this format has one rate, but %s is at %g Hz and the signal at %g "
                           "Hz. Write .edf or .bdf",
                           path, channel->name, channel->rate, recording->data.rate);
        }
    }
    return UNBRAID_OK;
}

unbraid_status ub_check_output(const ub_batch *batch, const char *path, const ub_output *output,
                               unbraid_error *error) {
    const format *chosen = format_of(path);
    if (chosen == NULL) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING,
                       "%s: the extension picks the format: use .npy, .csv, .tsv, .txt, .wav, "
                       ".flac, .edf, .bdf, .vhdr, .set or .mat",
                       path);
    }
    UB_TRY(ub_batch_check(batch, path, error));
    return output != NULL ? check_shape(chosen, path, output, error) : UNBRAID_OK;
}

static void add_column(ub_writer *writer, ub_column column) {
    writer->columns[writer->column_count++] = column;
    writer->type = ub_wider_type(writer->type, column.type);
}

static ub_column column_of(const ub_channel *channel) {
    return (ub_column){
        channel->name, channel->unit, channel, ub_channel_precision(channel), true, 0};
}

/* A clock that the format would have to round is left to the rate and the start time. */
static bool holds_exactly(const format *chosen, const ub_channel *channel) {
    const size_t bytes = ub_storage_bytes(channel->pieces->storage);
    const bool counts = ub_channel_step(channel) > 0;
    if (!(chosen->traits & HOLDS_NAMES) || channel->type == UB_EMPTY) {
        return false;
    }
    return chosen->write == ub_write_edf   ? counts && bytes <= 2
           : chosen->write == ub_write_bdf ? counts && bytes <= 3
                                           : bytes <= (counts ? 3 : 4);
}

static void plan_cleaned(ub_writer *writer, const format *chosen) {
    const ub_recording *recording = writer->recording;
    size_t *source = UB_NEW(writer->arena, recording->channel_count, size_t);
    for (size_t i = 0; i < recording->data.channels && source != NULL; i++) {
        source[recording->signal[i]] = i;
    }
    for (size_t c = 0; c < recording->channel_count && source != NULL; c++) {
        ub_column column = column_of(&recording->channels[c]);
        const bool *as_recorded = writer->output->as_recorded;
        column.carried =
            column.channel->left_out != NULL || (as_recorded != NULL && as_recorded[source[c]]);
        column.source = source[c];
        if (!column.carried) {
            column.type = ub_wider_type(column.type, UNBRAID_FLOAT32);
        } else if (column.channel->wordy && !(chosen->traits & HOLDS_TEXT)) {
            UB_WRITER_NOTE(writer, "the column %s is not kept: only a table holds text.",
                           column.name);
            continue;
        } else if ((column.channel->type == UB_CLOCK || column.channel->type == UB_EMPTY) &&
                   !(chosen->traits & HOLDS_DOUBLES) && !holds_exactly(chosen, column.channel)) {
            UB_WRITER_NOTE(writer, "the column %s is not kept: %s.", column.name,
                           column.channel->type == UB_EMPTY
                               ? "it is empty"
                               : "it is a clock that this format cannot hold exactly");
            continue;
        }
        add_column(writer, column);
    }
}

static void plan_columns(ub_writer *writer, const format *chosen) {
    const ub_output *output = writer->output;
    const ub_recording *recording = writer->recording;
    if (output->content == UB_CLEANED) {
        plan_cleaned(writer, chosen);
        return;
    }
    for (size_t c = 0; c < writer->source_columns; c++) {
        ub_column column = {.unit = "", .type = output->type};
        if (output->content == UB_CONVERTED) {
            column = column_of(&recording->channels[recording->signal[c]]);
        } else {
            column.name = output->names ? output->names[c] : ub_print(writer->arena, "ch%zu", c);
        }
        column.carried = false;
        column.source = c;
        add_column(writer, column);
    }
}

static void note_losses(const ub_writer *writer, const format *chosen) {
    const ub_recording *recording = writer->recording;
    const bool annotations =
        recording->annotation_count > 0 && !(chosen->traits & HOLDS_ANNOTATIONS);
    const bool names = recording->named && !(chosen->traits & HOLDS_NAMES);
    if (writer->output->content != UB_NEW_COLUMNS && (annotations || names)) {
        UB_WRITER_NOTE(writer,
                       "this format has no place for the %s; .edf, .bdf, .vhdr, .set and .mat do.",
                       !names        ? "annotations"
                       : annotations ? "channel names and annotations"
                                     : "channel names");
    }
}

unbraid_status ub_write(ub_batch *batch, const char *path, const ub_output *output, ub_pool *pool,
                        unbraid_error *error) {
    if (output->recording != NULL) {
        UB_TRY(ub_batch_spare_recording(batch, output->recording, error));
    }
    UB_TRY(ub_check_output(batch, path, output, error));
    const format *chosen = format_of(path);
    ub_origin no_origin = {0};
    const ub_recording empty = {.data.rate = output->rate, .origin = &no_origin};
    const ub_recording *recording = output->recording != NULL ? output->recording : &empty;
    const bool fresh = output->content == UB_NEW_COLUMNS;
    ub_arena arena = {0};
    ub_writer writer = {.path = path,
                        .output = output,
                        .recording = recording,
                        .batch = batch,
                        .pool = pool,
                        .error = error,
                        .arena = &arena,
                        .samples = fresh ? output->samples : recording->data.samples,
                        .rate = recording->data.rate,
                        .type = UNBRAID_INT16,
                        .source_columns = fresh ? output->columns : recording->data.channels};
    if (writer.samples == 0 || writer.source_columns == 0) {
        return UB_CANNOT_HOLD(&writer, "there is nothing to write");
    }
    writer.columns = UB_NEW(&arena, writer.source_columns + recording->channel_count, ub_column);
    if (writer.columns != NULL) {
        plan_columns(&writer, chosen);
        note_losses(&writer, chosen);
    }
    if (!arena.failed && (chosen->traits & HOLDS_ANNOTATIONS)) {
        const ub_recording *marked = ub_gather_marks(
            &writer, (ub_mark_style){.numbers_channels = chosen->write == ub_write_brainvision,
                                     .reads_status = chosen->traits & HOLDS_RATES,
                                     .keeps_status = chosen->write == ub_write_bdf});
        writer.recording = marked != NULL ? marked : recording;
    }
    unbraid_status status = arena.failed ? UB_NO_MEMORY(error) : chosen->write(&writer);
    if (arena.failed || batch->arena.failed) { /* any other complaint may only follow from this */
        status = UB_NO_MEMORY(error);
    }
    ub_release(&arena);
    return status;
}
