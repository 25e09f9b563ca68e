/* Recordings as files hold them: reading, choosing channels, and writing whole or not at all.
 *
 * A message names the file, and the command line's option where one would settle the matter.
 * UNBRAID_BAD_SETTING means that the request is wrong; other failures lie with a file. Every `pool`
 * may be NULL. All text is UTF-8. */
#ifndef UB_FORMATS_H
#define UB_FORMATS_H

#include "base/memory.h"
#include "base/pool.h"
#include "base/status.h"

/* Sentences for the user: the rules that were applied, and what was not kept. */
typedef struct {
    const char **lines;
    size_t count;
} ub_notes;

/* ---- Recordings ---- */

typedef enum {
    UB_SIGNAL, /* of no known kind */
    UB_EEG,
    UB_MEG,
    UB_EOG,
    UB_ECG,
    UB_EMG,
    UB_MOTION, /* accelerometers and gyroscopes; this and the next three are left out beside EEG */
    UB_AUXILIARY, /* a board's spare inputs */
    UB_DERIVED,   /* band powers and scores that the device computed */
    UB_DEVICE,    /* its own state: battery, contact quality */
    UB_TRIGGER,   /* this and the following are no signals */
    UB_CLOCK,
    UB_COUNTER,
    UB_LABEL,
    UB_EMPTY
} ub_channel_type;

/* "signal", "EEG", "trigger"... */
const char *ub_channel_type_name(ub_channel_type type);

typedef struct {
    const char *name; /* unique; "ch0", "ch1"... where the file has none */
    const char *unit; /* "" if unknown. Values are in this unit */
    ub_channel_type type;
    const char *left_out; /* why it is not in the signal, such as "a trigger"; NULL if it is */
    double rate;          /* Hz, or 0 if unknown */
    size_t samples;       /* the recording's, unless the channel has another rate */
    bool located;
    double position[3]; /* a unit vector: to the right ear, to the nose, upwards */

    struct ub_piece *pieces; /* the rest is for formats/ alone */
    size_t piece_count;
    const struct ub_edf_signal *edf;
    const char *reference;
    double radius;          /* of the position, in the file's unit */
    bool wordy;             /* a table's column with cells that are no numbers */
    const char *flaw;       /* why it cannot be in the signal, or NULL */
    const char *given_name; /* the file's, where `name` had to differ; else NULL */
} ub_channel;

/* In seconds along the stored samples: sample t is at t / rate, whatever the pauses. */
typedef struct {
    double onset;
    double duration;
    const char *text;

    double lead;      /* the rest is for formats/ alone: if it began in a pause, how much earlier */
    double paused;    /* the seconds of its true duration that fell in pauses */
    unsigned channel; /* the one that it is about, from 1; 0 for all */
} ub_annotation;

/* Where sampling stopped or jumped: between files or epochs, or at a discontinuity. */
typedef struct {
    double onset;   /* as for annotations */
    double pause;   /* the seconds that passed, or 0 if unknown */
    bool in_status; /* a BDF status word tells of it */
} ub_break;

/* The clock time of the first sample, with no time zone. */
typedef struct {
    bool known;
    int64_t seconds; /* since 1970, for gmtime_r */
    double fraction;
} ub_start;

typedef struct {
    /* The signal channels for the library, with segments, bad spans, rate and names. They are read
     * where they lie; `data.type` is the narrowest type that holds them exactly. */
    unbraid_data data;
    size_t *signal; /* data.channels: each one's index in `channels` */

    ub_channel *channels; /* all of them, in the file's order */
    size_t channel_count;
    bool named; /* the names are the file's own */

    const char *format; /* such as "EDF+" or "table" */
    bool biosignal;     /* EDF, BDF, BrainVision or EEGLAB, or any file with EEG or MEG */
    bool audio;
    ub_start start;
    ub_annotation *annotations; /* by onset */
    size_t annotation_count;
    ub_break *breaks; /* by onset */
    size_t break_count;
    ub_notes notes;
    ub_notes warnings;  /* what is missing from the files, and was read past */
    const char **files; /* every file that was read, companions too */
    size_t file_count;

    struct ub_origin *origin; /* the rest is for formats/ alone */
    struct ub_holdings *holdings;
    const double *gains; /* data.channels, if they are interleaved and differ in nothing else */
} ub_recording;

typedef enum { UB_ORIENT_AUTO, UB_SAMPLES_FIRST, UB_CHANNELS_FIRST } ub_orientation;
typedef enum { UB_JOIN_AUTO, UB_JOIN_SEGMENTS, UB_JOIN_CHANNELS } ub_join;
typedef enum { UB_DECIMAL_AUTO, UB_DECIMAL_POINT, UB_DECIMAL_COMMA } ub_decimal;

/* Starts as {0}. Messages use the option names given here. */
typedef struct {
    /* --channels, --exclude: lists with commas of names, patterns (EEG*), numbers from 0 and ranges
     * (0-7, Fp1:O2). --channels can also take in what would be left out. */
    const char *channels;
    const char *exclude;
    double rate;                /* --rate: Hz, in place of the file's */
    const char *variable;       /* --variable: which array of a MAT or NPZ file */
    ub_orientation orientation; /* --orientation samples-first|channels-first */
    ub_join join;               /* --join segments|channels; auto makes mono files channels */
    ub_decimal decimal;         /* --decimal point|comma */
    const char *encoding;       /* --encoding: of a table, by iconv's name */
    /* For apply and clean: the signal becomes this model's channels in its order, matched by name,
     * or by position where either side has no names. Fails with UNBRAID_BAD_MODEL. */
    const unbraid_model *model;
    bool copy; /* reads files into memory: a mapped one that shrinks would end the process */
} ub_read_options;

/* Reads the files as one recording. "-" is standard input. `options` may be NULL. */
unbraid_status ub_read_recording(const char *const *paths, size_t count,
                                 const ub_read_options *options, ub_pool *pool,
                                 ub_recording **recording, unbraid_error *error);
void ub_recording_free(ub_recording *recording);

/* Fills `rows` (count x data.channels) with the signal from sample `first` on. */
void ub_read_signal(const ub_recording *recording, size_t first, size_t count, double *rows);

typedef struct {
    const ub_recording *recording;
    size_t first;
} ub_window;

/* So many samples from the window's first on, as one segment for the library. It points to the
 * window. */
unbraid_data ub_signal_window(const ub_window *window, size_t count);

/* Any channel's samples, into values[0], values[stride]... Text reads as NaN. */
void ub_read_channel(const ub_channel *channel, size_t first, size_t count, double *values,
                     size_t stride);

/* Sets chosen[c] (channel_count) for each channel in `list`, which is spelled as for --channels.
 * `option` names the list in messages. */
unbraid_status ub_match_channels(const ub_recording *recording, const char *list,
                                 const char *option, bool *chosen, unbraid_error *error);

/* ---- Files that appear together or not at all ---- */

/* Starts as {0}. Nothing shows on disk until ub_batch_commit; always end with ub_batch_end. */
typedef struct {
    ub_notes notes;
    struct ub_staged *staged; /* the rest is for formats/ alone */
    struct ub_spared *spared;
    ub_notes obsolete;
    ub_arena arena;
} ub_batch;

/* Marks an input, under any of its names, as never to be overwritten. */
unbraid_status ub_batch_spare(ub_batch *batch, const char *path, unbraid_error *error);
unbraid_status ub_batch_spare_recording(ub_batch *batch, const ub_recording *recording,
                                        unbraid_error *error);

/* Fails if `path` is an input or cannot be created: call it before long work. */
unbraid_status ub_batch_check(const ub_batch *batch, const char *path, unbraid_error *error);

/* Adds a file with these bytes. "-", devices and pipes are written at once. */
unbraid_status ub_batch_add(ub_batch *batch, const char *path, const void *bytes, size_t size,
                            unbraid_error *error);

/* Has a file removed by the commit, and returns true; unless it is an input, or among the files
 * that were added. */
bool ub_batch_remove(ub_batch *batch, const char *path);

/* Puts every file in place, unless an input has shrunk meanwhile. On failure, those that existed
 * are as they were. */
unbraid_status ub_batch_commit(ub_batch *batch, unbraid_error *error);

/* Drops what was not committed, and frees the notes. */
void ub_batch_end(ub_batch *batch);

/* ---- Writing ---- */

/* Fills `rows` (count x columns) from sample `first` on. A writer asks for blocks of some MB in
 * order, from the calling thread; one that must know the values' range first goes through twice. */
typedef unbraid_status (*ub_row_source)(void *context, size_t first, size_t count, double *rows,
                                        unbraid_error *error);

/* A row source for an array in memory: `context` is a const unbraid_data *. */
unbraid_status ub_rows_of_data(void *context, size_t first, size_t count, double *rows,
                               unbraid_error *error);

typedef enum {
    UB_NEW_COLUMNS, /* sources, states or posteriors, on the time axis of `recording` if given */
    UB_CONVERTED,   /* the signal of `recording`, exactly; takes no `rows` */
    UB_CLEANED      /* all channels of `recording`, with `rows` in place of its signal */
} ub_content;

/* What a recording was cleaned with, for a format that has a place for it. */
typedef struct {
    const unbraid_model *model; /* or NULL */
    const bool *removed;        /* sources */
    bool whole;                 /* they went throughout, and not only where active */
} ub_decomposition;

typedef struct {
    ub_content content;
    const ub_recording *recording;
    ub_row_source rows;
    void *context;
    bool from_model; /* `rows` must be finite, and fit their type, wherever the signal is finite */
    bool may_round;  /* --round: lets UB_CONVERTED round to fit EDF, BDF or FLAC */

    /* For UB_CLEANED alone. */
    const bool *as_recorded; /* data.channels, or NULL: these are kept in place of their `rows` */
    ub_decomposition decomposition;

    /* For UB_NEW_COLUMNS alone. */
    size_t samples;
    size_t columns;
    unbraid_type type;        /* the precision to keep; an integer type for states */
    const char *const *names; /* columns, or NULL */
    double rate;              /* Hz; used where there is no `recording` */
    bool any_scale; /* sources: audio formats bring each column to a peak just under full scale */
} ub_output;

/* Fails as ub_batch_check does, or if the extension names no format that is written, or if that
 * format cannot hold such an output whatever its values. Reads no rows: call it before long work.
 * `output` may be NULL, to check the name alone. */
unbraid_status ub_check_output(const ub_batch *batch, const char *path, const ub_output *output,
                               unbraid_error *error);

/* Adds `output` to the batch, in the format of the path's extension: npy, csv, tsv, txt, dat, wav,
 * flac, edf, bdf, vhdr, set or mat. "-" is a table on standard output. */
unbraid_status ub_write(ub_batch *batch, const char *path, const ub_output *output, ub_pool *pool,
                        unbraid_error *error);

/* The extension, with no dot, that suits sources made from this recording. */
const char *ub_natural_extension(const ub_recording *recording);

#endif
