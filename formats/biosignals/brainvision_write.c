/* Values are written as float32, in units of their own step where that keeps them exact. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/decimal.h"
#include "biosignals/brainvision.h"
#include "files/map.h"
#include "recording/names.h"
#include "recording/signal.h"
#include "survey.h"
#include "text/date.h"

typedef struct {
    ub_writer *writer;
    const char *data_name;
    const char *marker_name;
    double *resolutions;
    ub_staged *data;
    float *values; /* a block */
} encoder;

static unbraid_status choose_resolution(const ub_writer *writer, size_t c, const ub_range *range,
                                        double *resolution) {
    const double peak = fmax(-range->low, range->high);
    /* Levels with an offset need a bit to spare; BDF's have that, but for the last few of them. */
    const bool counts =
        range->step > 0 && peak / range->step <= (range->offset == 0 ? 0x1p24 : 0x1.001p23);
    *resolution = counts && !range->single ? range->step : 1;
    if (peak > FLT_MAX || (peak > 0 && peak < 1e-30)) {
        return UB_CANNOT_HOLD(writer, "%s reaches %g, beyond single precision. Write .mat or .npy",
                              writer->columns[c].name, peak);
    }
    /* A glitch does not coarsen the small values, but an offset does. */
    const double least = fmax(fmax(range->low, -range->high), 0);
    return range->single || counts || ub_keeps_levels(range, peak * 0x1p-24)
               ? UNBRAID_OK
               : ub_allow_rounding(writer, c, range, least * 0x1p-23, ".mat or .npy");
}

/* Prints a field, with "\1" for each comma, and a comma after it. */
static void put_field(FILE *text, const char *field, size_t length) {
    for (size_t i = 0; i < length; i++) {
        field[i] == ',' ? fputs("\\1", text)
                        : fputc((unsigned char)field[i] < ' ' ? ' ' : field[i], text);
    }
    fputc(',', text);
}

static void put_number(FILE *text, double value, const char *after) {
    char number[UB_NUMBER_BYTES];
    *ub_print_number(number, value, false, '.') = '\0';
    fprintf(text, "%s%s", number, after);
}

/* Theta is from the top, and negative on the left; phi is from -90 to 90 degrees. */
static void put_coordinates(FILE *text, const ub_channel *channel) {
    if (channel == NULL || !channel->located) {
        fputs("0,0,0\r\n", text);
        return;
    }
    const double *position = channel->position, side = position[0] < -1e-12 ? -1 : 1;
    fprintf(text, "%.7g,%.7g,%.7g\r\n", channel->radius,
            side * acos(fmax(fmin(position[2], 1), -1)) * 180 / M_PI + 0.0,
            atan2(side * position[1], fabs(position[0])) * 180 / M_PI + 0.0);
}

static void print_header(const encoder *job, FILE *text) {
    const ub_writer *writer = job->writer;
    fprintf(text,
            "Brain Vision Data Exchange Header File Version 1.0\r\n\r\n[Common "
            "Infos]\r\nCodepage=UTF-8\r\n"
            "DataFile=%s\r\nMarkerFile=%s\r\nDataFormat=BINARY\r\nDataOrientation=MULTIPLEXED\r\n"
            "NumberOfChannels=%zu\r\nDataPoints=%zu\r\nSamplingInterval=",
            job->data_name, job->marker_name, writer->column_count, writer->samples);
    put_number(text, 1e6 / writer->rate,
               "\r\n\r\n[Binary Infos]\r\nBinaryFormat=IEEE_FLOAT_32\r\n\r\n[Channel Infos]\r\n");
    bool located = false;
    for (size_t c = 0; c < writer->column_count; c++) {
        const ub_column *column = &writer->columns[c];
        const char *reference = column->channel != NULL && column->channel->reference != NULL
                                    ? column->channel->reference
                                    : "";
        const char *unit = ub_plain_unit(writer->arena, column->unit);
        fprintf(text, "Ch%zu=", c + 1);
        put_field(text, column->name, strlen(column->name));
        put_field(text, reference, strlen(reference));
        put_number(text, job->resolutions[c], ",");
        unit = strcmp(unit, "uV") == 0 ? "\u00B5V"
               : unit[0] == '\0'       ? "n/a"
                                       : column->unit; /* none would mean microvolts */
        put_field(text, unit, strlen(unit));
        fseek(text, -1, SEEK_CUR);
        fputs("\r\n", text);
        located |= column->channel != NULL && column->channel->located;
    }
    fputs(located ? "\r\n[Coordinates]\r\n" : "", text);
    for (size_t c = 0; c < writer->column_count && located; c++) {
        fprintf(text, "Ch%zu=", c + 1);
        put_coordinates(text, writer->columns[c].channel);
    }
    /* The amplifier's table in it goes by channel number. */
    const char *comment = writer->recording->origin->comment;
    fprintf(text, "\r\n[Comment]\r\n%s",
            comment != NULL && writer->output->content == UB_CLEANED ? comment : "");
}

static void put_segment(const ub_writer *writer, FILE *text, size_t number, double onset,
                        double paused) {
    fprintf(text, "Mk%zu=New Segment,,%zu,1,0", number,
            ub_sample_at(onset, writer->rate, writer->samples) + 1);
    if (writer->recording->start.known) {
        long microseconds = 0;
        const struct tm date = ub_calendar(writer->recording->start, onset + paused, &microseconds);
        fprintf(text, ",%04d%02d%02d%02d%02d%02d%06ld", date.tm_year + 1900, date.tm_mon + 1,
                date.tm_mday, date.tm_hour, date.tm_min, date.tm_sec, microseconds);
    }
    fputs("\r\n", text);
}

/* A marker has a type and a description, which are read as "type/description". */
static void put_marker(const ub_writer *writer, FILE *text, size_t number,
                       const ub_annotation *annotation) {
    static const char TYPES[] =
        "/Stimulus/Response/Comment/Bad Interval/SyncStatus/Time 0/New Segment/";
    const char *description = annotation->text, *slash = strchr(description, '/');
    const int length = slash != NULL ? (int)(slash - description) : 0;
    const bool typed =
        slash != NULL &&
        (writer->recording->origin->comment != NULL ||
         strstr(TYPES, ub_print(writer->arena, "/%.*s/", length, description)) != NULL);
    const bool boundary = ub_marks_boundary(description);
    const char *type = typed ? description : ub_marks_bad(description) ? "Bad Interval" : "Comment";
    description = typed ? slash + 1 : description;
    fprintf(text, "Mk%zu=", number);
    put_field(text, type, typed ? (size_t)length : strlen(type));
    put_field(text, description, strlen(description));
    const double first = fmax(round(annotation->onset * writer->rate + (boundary ? 1e-4 : 0)), 0);
    const double end = round((annotation->onset + annotation->duration) * writer->rate);
    fprintf(text, "%.0f,%.0f,%u\r\n", first + 1,
            annotation->onset < 0 ? fmax(end, 0) : round(annotation->duration * writer->rate),
            annotation->channel);
}

static void print_markers(const encoder *job, FILE *text) {
    const ub_writer *writer = job->writer;
    const ub_recording *recording = writer->recording;
    fprintf(text,
            "Brain Vision Data Exchange Marker File, Version 1.0\r\n\r\n[Common "
            "Infos]\r\nCodepage=UTF-8\r\n"
            "DataFile=%s\r\n\r\n[Marker Infos]\r\n",
            job->data_name);
    put_segment(writer, text, 1, 0, 0);
    double paused = 0;
    for (size_t a = 0, b = 0; a < recording->annotation_count || b < recording->break_count;) {
        const size_t number = a + b + 2;
        if (a == recording->annotation_count ||
            (b < recording->break_count &&
             recording->breaks[b].onset <= recording->annotations[a].onset)) {
            paused += recording->breaks[b].pause;
            put_segment(writer, text, number, recording->breaks[b++].onset, paused);
        } else {
            put_marker(writer, text, number, &recording->annotations[a++]);
        }
    }
}

static unbraid_status add_text(const encoder *job, const char *path,
                               void (*print)(const encoder *, FILE *)) {
    const ub_writer *writer = job->writer;
    ub_memory_stream text;
    if (!ub_os_open_stream(&text)) {
        return UB_NO_MEMORY(writer->error);
    }
    print(job, text.file);
    const unbraid_status status =
        ub_os_close_stream(&text)
            ? ub_batch_add(writer->batch, path, text.bytes, text.size, writer->error)
            : UB_NO_MEMORY(writer->error);
    free(text.bytes);
    return status;
}

static unbraid_status encode_block(ub_writer *writer, size_t first, size_t count, void *context) {
    (void)first;
    const encoder *job = context;
    const size_t columns = writer->column_count;
    for (size_t t = 0; t < count; t++) {
        for (size_t c = 0; c < columns; c++) {
            job->values[t * columns + c] =
                (float)(writer->rows[t * columns + c] / job->resolutions[c]);
        }
    }
    ub_append(job->data, job->values, count * columns * sizeof(float));
    return ub_staged_status(job->data, writer->error);
}

unbraid_status ub_write_brainvision(ub_writer *writer) {
    const char *data_path = ub_with_extension(writer->arena, writer->path, "eeg");
    const char *marker_path = ub_with_extension(writer->arena, writer->path, "vmrk");
    encoder job = {.writer = writer,
                   .data_name = ub_file_name(data_path),
                   .marker_name = ub_file_name(marker_path)};
    job.resolutions = UB_NEW(writer->arena, writer->column_count, double);
    UB_TRY(ub_prepare_blocks(writer, 1));
    if (strpbrk(job.data_name, "\r\n") != NULL) {
        return UB_FAIL(writer->error, UNBRAID_BAD_SETTING,
                       "a BrainVision file's name cannot hold a line break");
    }
    UB_TRY(ub_check_companion(writer, data_path));
    UB_TRY(ub_check_companion(writer, marker_path));
    job.values = UB_NEW(writer->arena, writer->block * writer->column_count, float);
    ub_range *ranges = NULL;
    UB_TRY(ub_survey(writer, &ranges));
    for (size_t c = 0; c < writer->column_count; c++) {
        UB_TRY(choose_resolution(writer, c, &ranges[c], &job.resolutions[c]));
    }
    /* The header comes last, so that it never names files that are not there yet. */
    UB_TRY(ub_batch_open(writer->batch, data_path, &job.data, writer->error));
    ub_reserve(job.data, writer->samples * writer->column_count * sizeof(float));
    UB_TRY(ub_visit_blocks(writer, encode_block, &job));
    UB_TRY(add_text(&job, marker_path, print_markers));
    return add_text(&job, writer->path, print_header);
}
