/* MAT 5, uncompressed, so that the values can be written block by block. */
#include <stdio.h>
#include <string.h>

#include "mat/builder.h"
#include "mat/mat.h"
#include "recording/signal.h"
#include "text/date.h"

static void put_names(const ub_mat_builder *out, const char *name, bool units) {
    const ub_writer *writer = out->writer;
    const long place = ub_mat_begin(out, name, UB_MX_CELL, 2, (size_t[]){1, writer->column_count});
    for (size_t c = 0; c < writer->column_count; c++) {
        ub_mat_put_text(out, "",
                        units ? writer->columns[c].unit : ub_written_name(&writer->columns[c]));
    }
    ub_mat_end(out, place, 0);
}

static void put_annotations(const ub_mat_builder *out, size_t breaks) {
    const ub_recording *recording = out->writer->recording;
    const size_t own = recording->annotation_count;
    const long place = ub_mat_begin_struct(out, "annotations", own + breaks, "onset duration text");
    for (size_t i = 0; i < own + breaks; i++) {
        const ub_annotation annotation =
            i < own
                ? recording->annotations[i]
                : (ub_annotation){.onset = recording->breaks[i - own].onset, .text = "boundary"};
        ub_mat_put_number(out, "", annotation.onset);
        ub_mat_put_number(out, "", annotation.duration);
        ub_mat_put_text(out, "", annotation.text);
    }
    ub_mat_end(out, place, 0);
}

static void put_description(const ub_mat_builder *out, const ub_origin *like) {
    const ub_writer *writer = out->writer;
    const ub_recording *recording = writer->recording;
    if (writer->rate > 0) {
        ub_mat_put_number(out, "rate", writer->rate);
    }
    if (recording->named || writer->output->names != NULL) {
        put_names(out, "labels", false);
        put_names(out, "units", true);
    }
    if (recording->start.known) {
        ub_mat_put_text(out, "start_time", ub_print_start(writer->arena, recording->start));
    }
    const size_t breaks = like->epochs > 0 ? 0 : recording->break_count;
    if (recording->annotation_count + breaks > 0) {
        put_annotations(out, breaks);
    }
}

/* All but the values themselves, which end the file. */
static unbraid_status append_front(ub_writer *writer, const ub_origin *like, ub_staged *file) {
    ub_memory_stream front;
    ub_mat_builder out;
    UB_TRY(ub_mat_start(writer, &front, &out));
    put_description(&out, like);
    const size_t samples = writer->samples / ub_max(like->epochs, 1),
                 columns = writer->column_count;
    const size_t shape[] = {like->channels_first ? columns : samples,
                            like->channels_first ? samples : columns, like->epochs};
    const bool keeps_name = like->variable != NULL && strpbrk(like->variable, ". -") == NULL;
    ub_mat_announce(&out, keeps_name ? like->variable : "data", like->epochs > 0 ? 3 : 2, shape);
    return ub_mat_finish(&out, &front, file);
}

unbraid_status ub_write_mat(ub_writer *writer) {
    const ub_origin like = ub_shape_to_keep(writer);
    const size_t size = writer->samples * writer->column_count * ub_type_bytes(writer->type);
    if (size > UB_MAT_MOST_BYTES) {
        return UB_CANNOT_HOLD(
            writer, "MAT 5 holds 2 GB in a variable, and this is %.1f GB. Write .npy or .vhdr",
            (double)size / (1 << 30));
    }
    ub_staged *file = NULL;
    UB_TRY(ub_prepare_blocks(writer, 1));
    UB_TRY(ub_batch_open(writer->batch, writer->path, &file, writer->error));
    UB_TRY(append_front(writer, &like, file));
    UB_TRY(like.channels_first
               ? ub_append_rows(writer, file)
               : ub_append_columns(writer, file, writer->samples / ub_max(like.epochs, 1)));
    ub_append(file, (char[8]){0}, -size % 8);
    return ub_staged_status(file, writer->error);
}
