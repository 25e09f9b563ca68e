#include <math.h>
#include <string.h>

#include "biosignals/edf.h"

enum { MAX_RECORD_SAMPLES = 1 << 16, MAX_RECORDS = 99999999, TILE = 256, COLUMNS_PER_TASK = 8 };

typedef struct {
    ub_writer *writer;
    ub_edf_file file;
    size_t length;           /* the samples in a record, at the signal's rate */
    double row_bytes;        /* of all columns, for one of those samples */
    size_t annotation_bytes; /* the most that a record needs */
    ub_edf_annotator annotator;
    ub_staged *staged;
    char *records; /* of the block in hand */
    size_t first;
    size_t count;
} encoder;

static size_t common_divisor(size_t a, size_t b) {
    while (b != 0) {
        const size_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* How many times the recommended size a record of so many samples would be. */
static double record_load(const encoder *job, size_t length) {
    return (double)length * job->row_bytes / (double)(UB_EDF_RECORD_BYTES - job->annotation_bytes);
}

static void measure_rows(encoder *job) {
    const ub_writer *writer = job->writer;
    const ub_recording *recording = writer->recording;
    for (size_t c = 0; c < writer->column_count; c++) {
        const size_t samples =
            ub_has_other_rate(writer, c) ? writer->columns[c].channel->samples : writer->samples;
        job->row_bytes += (double)(job->file.sample_bytes * samples) / (double)writer->samples;
    }
    enum { TIMES_BYTES = 64 }; /* more than a list's onset and duration take */
    size_t bytes = (recording->break_count + recording->annotation_count + 2) * TIMES_BYTES;
    for (size_t i = 0; i < recording->annotation_count; i++) {
        bytes += strlen(recording->annotations[i].text);
    }
    job->annotation_bytes = ub_min(bytes, UB_EDF_ANNOTATION_BYTES + TIMES_BYTES);
}

/* The records of an EDF input, if they suit: they alone can hold pauses. */
static bool keep_records(encoder *job) {
    const ub_writer *writer = job->writer;
    const ub_recording *recording = writer->recording;
    const ub_edf_file *old = recording->origin->edf;
    const ub_edf_signal *signal =
        old != NULL ? recording->channels[recording->signal[0]].edf : NULL;
    if (signal == NULL || signal->samples == 0 ||
        (double)signal->samples / old->duration != writer->rate) {
        return false;
    }
    size_t divisor = writer->samples;
    bool pauses = false;
    for (size_t i = 0; i < recording->break_count; i++) {
        divisor = common_divisor(
            divisor, ub_sample_at(recording->breaks[i].onset, writer->rate, writer->samples));
        pauses |= recording->breaks[i].pause > 0;
    }
    const bool changes_format = old->sample_bytes != job->file.sample_bytes;
    if (divisor % signal->samples != 0 ||
        (changes_format && !pauses && record_load(job, signal->samples) > 1)) {
        return false;
    }
    job->length = signal->samples;
    job->file.duration = old->duration;
    job->annotator.discontinuous = pauses;
    memcpy(job->file.header.duration, old->header.duration, sizeof old->header.duration);
    return true;
}

/* Looks for records of about a second whose duration can be printed exactly, that need no
 * padding, and that are not too large. Where not all can be had, they count in that order. */
static unbraid_status choose_records(encoder *job) {
    const ub_writer *writer = job->writer;
    bool may_pad = true;
    size_t most_records = writer->samples; /* each must hold whole samples at every rate */
    for (size_t c = 0; c < writer->column_count; c++) {
        if (ub_has_other_rate(writer, c)) {
            may_pad = false;
            most_records = common_divisor(most_records, writer->columns[c].channel->samples);
        }
    }
    const size_t unit = ub_max(writer->samples / ub_max(most_records, 1), 1);
    double best = INFINITY;
    const size_t longest = ub_max((size_t)fmin(10 * writer->rate + 10, MAX_RECORD_SAMPLES), unit);
    for (size_t length = unit; length <= longest; length += unit) {
        const bool pads = writer->samples % length != 0;
        const double duration = (double)length / writer->rate;
        const double scale = pow(10, duration < 1 ? 7 : 6 - floor(log10(duration)));
        const double printed = round(duration * scale) / scale,
                     error = fabs(printed - duration) / duration;
        const bool bare = fmod(round(printed * 1e7), 10) != 0; /* it fits only as ".4765625" */
        const double load = record_load(job, length);
        const double cost = fabs(log(duration)) + bare * 50.0 + pads * 100.0 +
                            (load > 1 ? 20 + 2 * log(load) : 0) +
                            (error > 1e-12 ? 1000 + error * 1e12 : 0);
        if (cost < best && (may_pad || !pads) && error < 1e-6 &&
            writer->samples / length < MAX_RECORDS) {
            best = cost;
            job->length = length;
            job->file.duration = printed;
        }
    }
    if (job->length == 0) {
        return UB_CANNOT_HOLD(writer,
                              "this format cannot state a rate of %.10g Hz. Write .vhdr or .mat",
                              writer->rate);
    }
    if (ub_put_edf_number(job->file.header.duration, job->file.duration, 0) != job->file.duration) {
        UB_EDF_PUT(job->file.header.duration,
                   ub_print(writer->arena, ".%07.0f", job->file.duration * 1e7));
    }
    return UNBRAID_OK;
}

static unbraid_status describe_signal(encoder *job, size_t c, const ub_range *range) {
    const ub_writer *writer = job->writer;
    const ub_column *column = &writer->columns[c];
    ub_edf_signal *signal = &job->file.signals[c];
    const double factor = ub_name_edf_signal(writer, c, &signal->fields);
    UB_TRY(ub_scale_edf_signal(writer, c, range, factor, job->file.sample_bytes, signal));
    signal->samples =
        ub_has_other_rate(writer, c) ? column->channel->samples / job->file.records : job->length;
    return UNBRAID_OK;
}

static void describe_annotations(encoder *job) {
    ub_edf_signal *signal = &job->file.signals[job->file.signal_count++];
    const bool bdf = job->file.sample_bytes == 3;
    memset(&signal->fields, ' ', sizeof signal->fields);
    UB_EDF_PUT(signal->fields.label, bdf ? "BDF Annotations" : "EDF Annotations");
    UB_EDF_PUT(signal->fields.physical_min, "-1");
    UB_EDF_PUT(signal->fields.physical_max, "1");
    UB_EDF_PUT(signal->fields.digital_min, bdf ? "-8388608" : "-32768");
    UB_EDF_PUT(signal->fields.digital_max, bdf ? "8388607" : "32767");
    signal->samples = ub_divide_up(job->annotator.bytes, job->file.sample_bytes);
    job->annotator.bytes = signal->samples * job->file.sample_bytes;
}

static unbraid_status append_header(encoder *job) {
    ub_edf_file *file = &job->file;
    ub_edf_header *header = &file->header;
    ub_arena *arena = job->writer->arena;
    const bool bdf = file->sample_bytes == 3;
    const size_t bytes = (file->signal_count + 1) * UB_EDF_BLOCK;
    ub_describe_edf_subject(job->writer, file->plus, header);
    UB_EDF_PUT(header->version, bdf ? "\377BIOSEMI" : "0");
    UB_EDF_PUT(header->header_bytes, ub_print(arena, "%zu", bytes));
    UB_EDF_PUT(header->reserved, file->plus ? ub_print(arena, "%cDF+%c", bdf ? 'B' : 'E',
                                                       job->annotator.discontinuous ? 'D' : 'C')
                                 : bdf      ? "24BIT"
                                            : "");
    UB_EDF_PUT(header->records, ub_print(arena, "%zu", file->records));
    UB_EDF_PUT(header->signals, ub_print(arena, "%zu", file->signal_count));
    for (ub_edf_signal *signal = file->signals; signal < file->signals + file->signal_count;
         signal++) {
        if (!UB_EDF_PUT(signal->fields.samples, ub_print(arena, "%zu", signal->samples))) {
            return UB_CANNOT_HOLD(job->writer,
                                  "its records would be too long. Write .vhdr or .mat");
        }
        signal->place = file->record_bytes;
        file->record_bytes += signal->samples * file->sample_bytes;
    }
    char *text = UB_NEW(arena, bytes, char), *next = text;
    job->records = ub_allocate(arena, job->writer->block / job->length, file->record_bytes);
    if (arena->failed) {
        return UB_NO_MEMORY(job->writer->error);
    }
    memcpy(next, header, UB_EDF_BLOCK);
    next += UB_EDF_BLOCK;
    for (size_t field = 0, offset = 0; field < sizeof UB_EDF_WIDTHS;
         offset += UB_EDF_WIDTHS[field++]) {
        for (size_t s = 0; s < file->signal_count; s++) {
            memcpy(next, (const char *)&file->signals[s].fields + offset, UB_EDF_WIDTHS[field]);
            next += UB_EDF_WIDTHS[field];
        }
    }
    UB_TRY(ub_batch_open(job->writer->batch, job->writer->path, &job->staged, job->writer->error));
    ub_append(job->staged, text, bytes);
    ub_reserve(job->staged, file->records * file->record_bytes);
    return UNBRAID_OK;
}

static void encode_values(const ub_edf_signal *signal, size_t sample_bytes, const double *values,
                          size_t stride, size_t count, char *place) {
    const double inverse = 1 / signal->gain, offset = signal->offset;
    /* The limits hold all values; this is for the last bit of rounding. */
    const double most = sample_bytes == 2 ? INT16_MAX : 0x7FFFFF;
    for (size_t t = 0; t < count; t++, place += sample_bytes) {
        double level = (values[t * stride] - offset) * inverse;
        level = level < most ? level : most;
        const int32_t digital = (int32_t)ub_nearest(level > -most - 1 ? level : -most - 1);
        memcpy(place, &digital, 2);
        if (sample_bytes == 3) {
            place[2] = (char)((uint32_t)digital >> 16U);
        }
    }
}

static void encode_other_rate(const encoder *job, size_t c, size_t record, char *place) {
    const ub_edf_signal *signal = &job->file.signals[c];
    double values[TILE];
    for (size_t t = 0; t < signal->samples; t += TILE) {
        const size_t count = ub_min(TILE, signal->samples - t);
        ub_read_channel(job->writer->columns[c].channel, record * signal->samples + t, count,
                        values, 1);
        encode_values(signal, job->file.sample_bytes, values, 1, count,
                      place + t * job->file.sample_bytes);
    }
}

static void encode_columns(void *context, size_t index, size_t worker) {
    (void)worker;
    const encoder *job = context;
    const size_t columns = job->writer->column_count, bytes = job->file.sample_bytes;
    for (size_t t = 0, count = 0; t < job->count; t += count) {
        const size_t record = t / job->length, within = t % job->length;
        count = ub_min(TILE, job->length - within);
        for (size_t c = index * COLUMNS_PER_TASK;
             c < ub_min((index + 1) * COLUMNS_PER_TASK, columns); c++) {
            const ub_edf_signal *signal = &job->file.signals[c];
            char *place = job->records + record * job->file.record_bytes + signal->place;
            if (!ub_has_other_rate(job->writer, c)) {
                encode_values(signal, bytes, job->writer->rows + t * columns + c, columns, count,
                              place + within * bytes);
            } else if (within == 0) {
                encode_other_rate(job, c, job->first / job->length + record, place);
            }
        }
    }
}

static unbraid_status encode_block(ub_writer *writer, size_t first, size_t count, void *context) {
    encoder *job = context;
    const size_t columns = writer->column_count, records = ub_divide_up(count, job->length);
    job->first = first;
    job->count = records * job->length;
    for (size_t t = count; t < job->count; t++) { /* padding repeats the last sample */
        memcpy(writer->rows + t * columns, writer->rows + (t - 1) * columns,
               columns * sizeof(double));
    }
    ub_parallel(writer->pool, ub_divide_up(columns, COLUMNS_PER_TASK), encode_columns, job);
    for (size_t r = 0; r < records && job->file.plus; r++) {
        ub_put_edf_annotations(writer, &job->annotator, first / job->length + r,
                               job->records + r * job->file.record_bytes +
                                   job->file.signals[columns].place);
    }
    ub_append(job->staged, job->records, records * job->file.record_bytes);
    return ub_staged_status(job->staged, writer->error);
}

static unbraid_status write_file(ub_writer *writer, size_t sample_bytes) {
    encoder job = {.writer = writer,
                   .file = {.sample_bytes = sample_bytes, .signal_count = writer->column_count}};
    measure_rows(&job);
    if (!keep_records(&job)) {
        UB_TRY(choose_records(&job));
    }
    job.file.records = ub_divide_up(writer->samples, job.length);
    job.file.signals = UB_NEW(writer->arena, writer->column_count + 1, ub_edf_signal);
    const size_t padding = job.file.records * job.length - writer->samples;
    if (padding > 0) {
        UB_WRITER_NOTE(writer,
                       "%zu samples fill up the last record; they are annotated as BAD_ACQ_SKIP.",
                       padding);
    }
    ub_range *ranges = NULL;
    UB_TRY(ub_prepare_blocks(writer, job.length));
    UB_TRY(ub_survey(writer, &ranges));
    for (size_t c = 0; c < writer->column_count; c++) {
        UB_TRY(describe_signal(&job, c, &ranges[c]));
    }
    job.annotator.duration = job.file.duration;
    UB_TRY(ub_plan_edf_annotations(writer, job.file.records, (double)padding / writer->rate,
                                   &job.annotator));
    const ub_edf_file *old = writer->recording->origin->edf;
    job.file.plus = old == NULL || old->plus || job.annotator.count > 0;
    if (job.file.plus) {
        describe_annotations(&job);
    }
    UB_TRY(append_header(&job));
    return ub_visit_blocks(writer, encode_block, &job);
}

unbraid_status ub_write_edf(ub_writer *writer) {
    return write_file(writer, 2);
}

unbraid_status ub_write_bdf(ub_writer *writer) {
    return write_file(writer, 3);
}
