/* MAT 5, uncompressed, so that the values can be written block by block. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mat/mat.h"
#include "mat/version5.h"
#include "recording/signal.h"
#include "text/date.h"
#include "text/encoding.h"

enum { FIELD_BYTES = 16 };

typedef struct {
    const ub_writer *writer;
    FILE *bytes; /* in memory */
} builder;

static void put_tag(const builder *out, ub_mat_type type, size_t size) {
    fwrite((uint32_t[]){type, (uint32_t)size}, 4, 2, out->bytes);
}

static void put_element(const builder *out, ub_mat_type type, const void *data, size_t size) {
    put_tag(out, type, size);
    fwrite(data, 1, size, out->bytes);
    fwrite((char[8]){0}, 1, -size % 8, out->bytes);
}

/* Returns the place for end_matrix. */
static long begin_matrix(const builder *out, const char *name, ub_mat_class class, size_t axes,
                         const size_t *shape) {
    const long place = ftell(out->bytes);
    int32_t sizes[3];
    for (size_t i = 0; i < axes; i++) {
        sizes[i] = (int32_t)shape[i];
    }
    put_tag(out, UB_MI_MATRIX, 0);
    put_element(out, UB_MI_UINT32, (uint32_t[]){class, 0}, 8);
    put_element(out, UB_MI_INT32, sizes, 4 * axes);
    put_element(out, UB_MI_INT8, name, strlen(name));
    return place;
}

/* Fills in the size, with `more` bytes that are yet to come. */
static void end_matrix(const builder *out, long place, size_t more) {
    const long end = ftell(out->bytes);
    fseek(out->bytes, place, SEEK_SET);
    put_tag(out, UB_MI_MATRIX, (size_t)(end - place - 8) + more);
    fseek(out->bytes, end, SEEK_SET);
}

static void put_number(const builder *out, const char *name, double value) {
    const long place = begin_matrix(out, name, UB_MX_DOUBLE, 2, (size_t[]){1, 1});
    put_element(out, UB_MI_DOUBLE, &value, sizeof value);
    end_matrix(out, place, 0);
}

static void put_text(const builder *out, const char *name, const char *text) {
    const ub_bytes wide =
        ub_recode(out->writer->arena, (ub_bytes){text, strlen(text)}, "UTF-8", "UTF-16LE");
    const long place =
        begin_matrix(out, name, UB_MX_CHAR, 2, (size_t[]){wide.size > 0, wide.size / 2});
    put_element(out, UB_MI_UTF16, wide.size > 0 ? wide.start : "", wide.size);
    end_matrix(out, place, 0);
}

static void put_names(const builder *out, const char *name, bool units) {
    const ub_writer *writer = out->writer;
    const long place = begin_matrix(out, name, UB_MX_CELL, 2, (size_t[]){1, writer->column_count});
    for (size_t c = 0; c < writer->column_count; c++) {
        put_text(out, "", units ? writer->columns[c].unit : ub_written_name(&writer->columns[c]));
    }
    end_matrix(out, place, 0);
}

static void put_annotations(const builder *out, size_t breaks) {
    static const char FIELDS[][FIELD_BYTES] = {"onset", "duration", "text"};
    const ub_recording *recording = out->writer->recording;
    const size_t own = recording->annotation_count;
    const long place =
        begin_matrix(out, "annotations", UB_MX_STRUCT, 2, (size_t[]){1, own + breaks});
    fwrite((uint32_t[]){UB_MI_INT32 | 4U << 16U, FIELD_BYTES}, 4, 2,
           out->bytes); /* a short element */
    put_element(out, UB_MI_INT8, FIELDS, sizeof FIELDS);
    for (size_t i = 0; i < own + breaks; i++) {
        const ub_annotation annotation =
            i < own
                ? recording->annotations[i]
                : (ub_annotation){.onset = recording->breaks[i - own].onset, .text = "boundary"};
        put_number(out, "", annotation.onset);
        put_number(out, "", annotation.duration);
        put_text(out, "", annotation.text);
    }
    end_matrix(out, place, 0);
}

static void put_description(const builder *out, const ub_origin *like) {
    const ub_writer *writer = out->writer;
    const ub_recording *recording = writer->recording;
    char header[UB_MAT_HEADER_BYTES + 1];
    snprintf(header, sizeof header, "%-124s", "MATLAB 5.0 MAT-file, written by unbraid");
    memcpy(header + UB_MAT_VERSION_PLACE, (char[]){0, 1, 'I', 'M'}, 4);
    fwrite(header, 1, UB_MAT_HEADER_BYTES, out->bytes);
    if (writer->rate > 0) {
        put_number(out, "rate", writer->rate);
    }
    if (recording->named || writer->output->names != NULL) {
        put_names(out, "labels", false);
        put_names(out, "units", true);
    }
    if (recording->start.known) {
        long microseconds = 0;
        const struct tm start = ub_calendar(recording->start, 0, &microseconds);
        char text[32];
        strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", &start);
        put_text(out, "start_time", ub_print(writer->arena, "%s.%06ld", text, microseconds));
    }
    const size_t breaks = like->epochs > 0 ? 0 : recording->break_count;
    if (recording->annotation_count + breaks > 0) {
        put_annotations(out, breaks);
    }
}

/* All but the values themselves, which end the file. */
static unbraid_status append_front(ub_writer *writer, const ub_origin *like, size_t size,
                                   ub_staged *file) {
    static const struct {
        ub_mat_class class;
        ub_mat_type type;
    } TYPES[] = {[UNBRAID_FLOAT64] = {UB_MX_DOUBLE, UB_MI_DOUBLE},
                 [UNBRAID_FLOAT32] = {UB_MX_SINGLE, UB_MI_SINGLE},
                 [UNBRAID_INT16] = {UB_MX_INT16, UB_MI_INT16},
                 [UNBRAID_INT32] = {UB_MX_INT32, UB_MI_INT32}};
    ub_memory_stream front;
    if (!ub_os_open_stream(&front)) {
        return UB_NO_MEMORY(writer->error);
    }
    const builder out = {writer, front.file};
    put_description(&out, like);
    const size_t samples = writer->samples / ub_max(like->epochs, 1),
                 columns = writer->column_count;
    const size_t shape[] = {like->channels_first ? columns : samples,
                            like->channels_first ? samples : columns, like->epochs};
    const bool keeps_name = like->variable != NULL && strpbrk(like->variable, ". -") == NULL;
    const long place = begin_matrix(&out, keeps_name ? like->variable : "data",
                                    TYPES[writer->type].class, like->epochs > 0 ? 3 : 2, shape);
    put_tag(&out, TYPES[writer->type].type, size);
    end_matrix(&out, place, size + -size % 8);
    const bool built = ub_os_close_stream(&front);
    ub_append(file, front.bytes, front.size);
    free(front.bytes);
    return built ? UNBRAID_OK : UB_NO_MEMORY(writer->error);
}

unbraid_status ub_write_mat(ub_writer *writer) {
    const ub_origin like = ub_shape_to_keep(writer);
    const size_t size = writer->samples * writer->column_count * ub_type_bytes(writer->type);
    if (size > INT32_MAX - 1024) {
        return UB_CANNOT_HOLD(
            writer, "MAT 5 holds 2 GB in a variable, and this is %.1f GB. Write .npy or .vhdr",
            (double)size / (1 << 30));
    }
    ub_staged *file = NULL;
    UB_TRY(ub_prepare_blocks(writer, 1));
    UB_TRY(ub_batch_open(writer->batch, writer->path, &file, writer->error));
    UB_TRY(append_front(writer, &like, size, file));
    UB_TRY(like.channels_first
               ? ub_append_rows(writer, file)
               : ub_append_columns(writer, file, writer->samples / ub_max(like.epochs, 1)));
    ub_append(file, (char[8]){0}, -size % 8);
    return ub_staged_status(file, writer->error);
}
