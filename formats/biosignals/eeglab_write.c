/* An EEGLAB data set: a MAT file with a variable for each field of its EEG struct. Potentials are
 * in microvolts. The values are in the file, or in an .fdt file beside it if they are too many. */
#include <math.h>

#include "biosignals/eeglab.h"
#include "biosignals/eeglab_parts.h"
#include "files/map.h"
#include "model/units.h"
#include "recording/signal.h"
#include "report/measure/montage.h"

/* Millimetres: that of EEGLAB's spherical head. */
static const double HEAD_RADIUS = 85;

typedef struct {
    double *scales; /* columns: to the file's unit */
    ub_staged *file;
    char *bytes; /* a block */
} encoder;

/* Epochs stay epochs, unless files of other lengths were joined to them. */
static ub_trials find_trials(const ub_writer *writer) {
    const ub_recording *recording = writer->recording;
    const ub_origin *origin = recording->origin;
    const size_t length =
        origin->epochs > 0 ? writer->samples / origin->epochs : origin->trial_length;
    bool even = length > 0 && (recording->break_count + 1) * length == writer->samples;
    for (size_t i = 0; even && i < recording->break_count; i++) {
        even = ub_sample_at(recording->breaks[i].onset, writer->rate, writer->samples) ==
               (i + 1) * length;
    }
    return even ? (ub_trials){writer->samples / length, length,
                              isfinite(origin->trial_start) ? origin->trial_start : 0}
                : (ub_trials){.count = 1, .length = writer->samples};
}

/* X is to the nose and Y to the left. On the flat map, a radius of 1/2 is the equator. */
static void put_location(const ub_mat_builder *out, const unbraid_sensor *sensor) {
    const double *at = sensor->position;
    const double azimuth = atan2(-at[0], at[1]) * 180 / M_PI;
    const double elevation = atan2(at[2], hypot(at[0], at[1])) * 180 / M_PI;
    const double values[] = {-azimuth,
                             0.5 - elevation / 180,
                             HEAD_RADIUS * at[1],
                             -HEAD_RADIUS * at[0],
                             HEAD_RADIUS * at[2],
                             azimuth,
                             elevation,
                             HEAD_RADIUS};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++) {
        ub_mat_put_matrix(out, "", sensor->located ? &values[i] : NULL, 1, 1);
    }
}

/* EEGLAB draws nothing without positions, so a file that has none gets those of its names. */
static void put_channels(const ub_mat_builder *out) {
    const ub_writer *writer = out->writer;
    const size_t count = writer->column_count;
    unbraid_sensor *sensors = UB_NEW(writer->arena, count, unbraid_sensor);
    const char **names = UB_NEW(writer->arena, count, const char *);
    if (writer->arena->failed) {
        return;
    }
    bool located = false;
    for (size_t c = 0; c < count; c++) {
        const ub_channel *channel = writer->columns[c].channel;
        names[c] = writer->columns[c].name;
        for (size_t axis = 0; channel != NULL && channel->located && axis < 3; axis++) {
            sensors[c].position[axis] = channel->position[axis];
            located = sensors[c].located = true;
        }
    }
    if (!located) {
        ub_locate_by_name(names, count, sensors);
    }
    const long place = ub_mat_begin_struct(
        out, "chanlocs", count, "labels type theta radius X Y Z sph_theta sph_phi sph_radius");
    for (size_t c = 0; c < count; c++) {
        const ub_channel *channel = writer->columns[c].channel;
        const ub_channel_type type = channel != NULL ? channel->type : UB_SIGNAL;
        ub_mat_put_text(out, "", names[c]);
        ub_mat_put_text(out, "",
                        type == UB_SIGNAL    ? ""
                        : type <= UB_EMG     ? ub_channel_type_name(type)
                        : type == UB_TRIGGER ? "STIM"
                                             : "MISC");
        put_location(out, &sensors[c]);
    }
    ub_mat_end(out, place, 0);
    const long facts = ub_mat_begin_struct(out, "chaninfo", 1, "nosedir");
    ub_mat_put_text(out, "", "+X");
    ub_mat_end(out, facts, 0);
}

static void put_description(const ub_mat_builder *out, ub_trials trials) {
    static const char *const TEXTS[] = {"filepath", "subject",    "group",         "condition",
                                        "history",  "splinefile", "icasplinefile", NULL};
    static const char *const EMPTY[] = {
        "session",          "icaact",   "urchanlocs", "stats",  "eventdescription",
        "epochdescription", "specdata", "specicaact", "dipfit", NULL};
    const ub_writer *writer = out->writer;
    for (const char *const *name = TEXTS; *name != NULL; name++) {
        ub_mat_put_text(out, *name, "");
    }
    for (const char *const *name = EMPTY; *name != NULL; name++) {
        ub_mat_put_matrix(out, *name, NULL, 0, 0);
    }
    ub_mat_put_text(out, "setname", ub_file_name(writer->path));
    ub_mat_put_text(out, "filename", ub_file_name(writer->path));
    ub_mat_put_text(out, "comments", "Written by unbraid");
    ub_mat_put_text(out, "ref", "common");
    ub_mat_put_text(out, "saved", "yes");
    ub_mat_put_number(out, "nbchan", (double)writer->column_count);
    ub_mat_put_number(out, "trials", (double)trials.count);
    ub_mat_put_number(out, "pnts", (double)trials.length);
    ub_mat_put_number(out, "srate", writer->rate);
    ub_mat_put_number(out, "xmin", trials.start / writer->rate);
    ub_mat_put_number(out, "xmax", (trials.start + (double)(trials.length - 1)) / writer->rate);
    double *times = UB_NEW(writer->arena, trials.length, double);
    for (size_t t = 0; times != NULL && t < trials.length; t++) {
        times[t] = 1000 * (trials.start + (double)t) / writer->rate;
    }
    ub_mat_put_matrix(out, "times", times, 1, trials.length);
}

/* `beside` is the .fdt file, or NULL. */
static unbraid_status append_front(const ub_writer *writer, const encoder *job, const char *beside,
                                   ub_staged *file) {
    const ub_trials trials = find_trials(writer);
    ub_memory_stream front;
    ub_mat_builder out;
    UB_TRY(ub_mat_start(writer, &front, &out));
    put_description(&out, trials);
    put_channels(&out);
    ub_put_eeglab_events(&out, trials);
    const unbraid_status status = ub_put_eeglab_ica(&out, job->scales);
    if (beside != NULL) {
        ub_mat_put_text(&out, "data", ub_file_name(beside));
    } else {
        ub_mat_announce(&out, "data", trials.count > 1 ? 3 : 2,
                        (size_t[]){writer->column_count, trials.length, trials.count});
    }
    UB_TRY(ub_mat_finish(&out, &front, file));
    return status;
}

static unbraid_status encode_block(ub_writer *writer, size_t first, size_t count, void *context) {
    (void)first;
    const encoder *job = context;
    const size_t values = count * writer->column_count;
    for (double *row = writer->rows; row < writer->rows + values; row += writer->column_count) {
        for (size_t c = 0; c < writer->column_count; c++) {
            row[c] *= job->scales[c];
        }
    }
    if (writer->type == UNBRAID_FLOAT32) {
        ub_narrow(writer->type, values, writer->rows, job->bytes);
    }
    ub_append(job->file, writer->type == UNBRAID_FLOAT32 ? (void *)job->bytes : writer->rows,
              values * ub_type_bytes(writer->type));
    return ub_staged_status(job->file, writer->error);
}

/* Whether the values need a file of their own, which holds only single precision. */
static bool choose_type(ub_writer *writer) {
    const size_t values = writer->samples * writer->column_count;
    writer->type = ub_wider_type(writer->type, UNBRAID_FLOAT32);
    if (writer->type == UNBRAID_FLOAT64 && values > UB_MAT_MOST_BYTES / sizeof(double)) {
        UB_WRITER_NOTE(writer, "past 2 GB, the values are rounded to single precision.");
        writer->type = UNBRAID_FLOAT32;
    }
    return values > UB_MAT_MOST_BYTES / sizeof(float);
}

unbraid_status ub_write_eeglab(ub_writer *writer) {
    const char *beside =
        choose_type(writer) ? ub_with_extension(writer->arena, writer->path, "fdt") : NULL;
    UB_TRY(beside != NULL ? ub_check_companion(writer, beside) : UNBRAID_OK);
    UB_TRY(ub_prepare_blocks(writer, 1));
    encoder job = {
        UB_NEW(writer->arena, writer->column_count, double),
        .bytes = ub_allocate(writer->arena, writer->block * writer->column_count, sizeof(float))};
    if (writer->arena->failed) {
        return UB_NO_MEMORY(writer->error);
    }
    for (size_t c = 0; c < writer->column_count; c++) {
        const double ratio = ub_unit_ratio(writer->columns[c].unit, "uV");
        job.scales[c] = ratio > 0 ? ratio : 1;
    }
    ub_staged *file = NULL;
    UB_TRY(beside != NULL ? ub_batch_open(writer->batch, beside, &job.file, writer->error)
                          : UNBRAID_OK);
    UB_TRY(ub_batch_open(writer->batch, writer->path, &file, writer->error));
    UB_TRY(append_front(writer, &job, beside, file));
    job.file = beside != NULL ? job.file : file;
    const size_t size = writer->samples * writer->column_count * ub_type_bytes(writer->type);
    ub_reserve(job.file, size);
    UB_TRY(ub_visit_blocks(writer, encode_block, &job));
    ub_append(file, (char[8]){0}, beside != NULL ? 0 : -size % 8);
    return ub_staged_status(file, writer->error);
}
