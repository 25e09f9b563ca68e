/* unbraid_write. An array is first made a recording, and then converted like any other. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/data.h"
#include "public/handle.h"
#include "recording/names.h"
#include "recording/signal.h"
#include "text/date.h"
#include "text/encoding.h"

static const char *clean_text(ub_arena *arena, const char *text) {
    return text != NULL ? ub_decode_field(arena, (ub_bytes){text, strlen(text)}) : "";
}

/* A row source for the caller's data, whose `read` may fail. */
static unbraid_status rows_of_caller(void *data, size_t first, size_t count, double *rows,
                                     unbraid_error *error) {
    ub_watch watch;
    ub_data_read(ub_watch_data(&watch, data), first, count, rows);
    return ub_watch_result(&watch, UNBRAID_OK, error);
}

static unbraid_status lay_out(const ub_input *input, const unbraid_data *data) {
    static const ub_storage STORAGE[] = {[UNBRAID_FLOAT64] = UB_F64,
                                         [UNBRAID_FLOAT32] = UB_F32,
                                         [UNBRAID_INT16] = UB_I16,
                                         [UNBRAID_INT32] = UB_I32};
    UB_TRY(ub_add_channels(input, data->channels, data->samples, data->rate));
    unbraid_data array = *data;
    if (data->values == NULL) {
        double *rows = ub_allocate(input->arena, data->samples, data->channels * sizeof(double));
        UB_TRY(rows != NULL ? rows_of_caller((void *)data, 0, data->samples, rows, input->error)
                            : UB_NO_MEMORY(input->error));
        array = (unbraid_data){.values = rows, .type = UNBRAID_FLOAT64};
    }
    const ptrdiff_t bytes = (ptrdiff_t)ub_type_bytes(array.type);
    const bool packed = array.sample_stride == 0 && array.channel_stride == 0;
    ub_lay_out(
        input->recording,
        (ub_piece){.start = array.values,
                   .storage = STORAGE[array.type],
                   .stride = packed ? bytes * (ptrdiff_t)data->channels : array.sample_stride},
        packed ? bytes : array.channel_stride);
    return UNBRAID_OK;
}

static void mark_spans(ub_recording *recording, const unbraid_data *data) {
    const double rate = ub_rate_or_one(data->rate);
    for (size_t i = 0, end = 0; data->segment_lengths != NULL && i < data->segments; i++) {
        if (end > 0 && data->segment_lengths[i] > 0) {
            ub_add_break(recording, (double)end / rate, 0);
        }
        end += data->segment_lengths[i];
    }
    for (size_t t = 0, first = 0; data->unusable != NULL && t < data->samples; t++) {
        if (!data->unusable[t]) {
            first = t + 1;
        } else if (t + 1 == data->samples || !data->unusable[t + 1]) {
            ub_annotate(recording, (ub_annotation){(double)first / rate,
                                                   (double)(t + 1 - first) / rate, .text = "BAD"});
        }
    }
}

static unbraid_status annotate(const ub_input *input, const unbraid_write_options *options) {
    ub_recording *recording = input->recording;
    for (size_t i = 0; i < options->annotation_count; i++) {
        const unbraid_annotation *given = &options->annotations[i];
        const size_t channel =
            given->channel != NULL ? ub_find_channel(recording, given->channel) + 1 : 0;
        const char *text = clean_text(input->arena, given->text);
        if (channel > recording->channel_count || !(fabs(given->onset) < 1e12) ||
            !(given->duration >= 0) || text[0] == '\0') {
            return UB_FAIL(input->error, UNBRAID_BAD_SETTING,
                           "annotation %zu needs a finite onset, a duration of 0 or more, a text, "
                           "and no channel but the data's",
                           i);
        }
        ub_annotate(recording, (ub_annotation){given->onset, given->duration, text,
                                               .channel = (unsigned)channel});
    }
    if (recording->annotation_count > 1) {
        qsort(recording->annotations, recording->annotation_count, sizeof(ub_annotation),
              ub_by_onset);
    }
    const char *start = options->start;
    if (start != NULL && !(ub_parse_time((ub_bytes){start, strlen(start)}, &recording->start) &&
                           recording->start.known)) {
        return UB_FAIL(input->error, UNBRAID_BAD_SETTING,
                       "the start must be like 2024-03-05T10:20:30, not '%s'", start);
    }
    return UNBRAID_OK;
}

/* Every column is in the signal, whatever its name. */
static unbraid_status describe(const ub_input *input, const unbraid_data *data,
                               const unbraid_write_options *options) {
    ub_recording *recording = input->recording;
    UB_TRY(lay_out(input, data));
    if ((recording->signal = UB_NEW(input->arena, data->channels, size_t)) == NULL) {
        return UB_NO_MEMORY(input->error);
    }
    for (size_t c = 0; c < data->channels; c++) {
        recording->signal[recording->data.channels++] = c;
        ub_name_channel(
            recording, c,
            clean_text(input->arena, data->channel_names ? data->channel_names[c] : NULL));
        recording->channels[c].unit =
            clean_text(input->arena, options->units ? options->units[c] : NULL);
    }
    ub_make_names_unique(recording);
    mark_spans(recording, data);
    UB_TRY(annotate(input, options));
    return ub_describe_signal(recording, recording->named, input->error);
}

static unbraid_status write_output(const char *path, const ub_output *output, int threads,
                                   char **notes, unbraid_error *error) {
    ub_pool *pool = NULL;
    UB_TRY(ub_start_pool(threads, &pool, error));
    ub_batch batch = {0};
    unbraid_status status = ub_write(&batch, path, output, pool, error);
    ub_pool_destroy(pool);
    char *lines = ub_join_lines(&batch.notes);
    if (status == UNBRAID_OK) {
        status = lines != NULL ? ub_batch_commit(&batch, error) : UB_NO_MEMORY(error);
    }
    ub_batch_end(&batch);
    if (notes != NULL && status == UNBRAID_OK) {
        *notes = lines;
    } else {
        free(lines);
    }
    return status;
}

static unbraid_status write_like(const char *path, const unbraid_data *data,
                                 const unbraid_write_options *options, char **notes,
                                 unbraid_error *error) {
    const ub_recording *like = ub_behind(options->like);
    if (options->units != NULL || options->annotation_count > 0 || options->start != NULL) {
        return UB_FAIL(
            error, UNBRAID_BAD_SETTING,
            "a file that is like a recording takes its units, annotations and start from that");
    }
    if (data != NULL &&
        (data->samples != like->data.samples || data->channels != like->data.channels)) {
        return UB_FAIL(error, UNBRAID_BAD_DATA,
                       "the data are %zu x %zu, but the recording's signal is %zu x %zu",
                       data->samples, data->channels, like->data.samples, like->data.channels);
    }
    const ub_output output = {.content = data != NULL ? UB_CLEANED : UB_CONVERTED,
                              .recording = like,
                              .rows = rows_of_caller,
                              .context = (void *)data,
                              .may_round = options->round};
    return write_output(path, &output, options->threads, notes, error);
}

unbraid_status unbraid_write(const char *path, const unbraid_data *data,
                             const unbraid_write_options *options, char **notes,
                             unbraid_error *error) {
    static const unbraid_write_options DEFAULTS = {0};
    options = options != NULL ? options : &DEFAULTS;
    if (notes != NULL) {
        *notes = NULL;
    }
    if (data == NULL && options->like == NULL) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "there are no data to write");
    }
    UB_TRY(data != NULL ? ub_data_check(data, error) : UNBRAID_OK);
    if (options->like != NULL) {
        return write_like(path, data, options, notes, error);
    }
    ub_holdings holdings = {0};
    ub_origin origin = {0};
    ub_recording recording = {.origin = &origin, .holdings = &holdings};
    const ub_input input = {
        .path = path, .error = error, .recording = &recording, .arena = &holdings.arena};
    const ub_output output = {
        .content = UB_CONVERTED, .recording = &recording, .may_round = options->round};
    unbraid_status status = describe(&input, data, options);
    status = holdings.arena.failed ? UB_NO_MEMORY(error) : status;
    status =
        status == UNBRAID_OK ? write_output(path, &output, options->threads, notes, error) : status;
    ub_holdings_release(&holdings);
    return status;
}
