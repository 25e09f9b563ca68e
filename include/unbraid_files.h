/* Recordings in files, read and written as the program does it: see docs/formats.md.
 *
 * These calls are in a library of their own, libunbraid_files. The rules of unbraid.h hold here
 * too. Paths and all text are UTF-8. Messages name options as the program spells them. */
#ifndef UNBRAID_FILES_H
#define UNBRAID_FILES_H

#include "unbraid.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    const char *name;     /* unique */
    const char *unit;     /* "" if unknown */
    const char *type;     /* "signal", "EEG", "EOG", "motion", "trigger", "clock"... */
    const char *left_out; /* why it is not in the signal; NULL if it is */
    double rate;          /* Hz, or 0 if unknown */
    size_t samples;
    bool located;
    double position[3]; /* a unit vector: to the right ear, to the nose, upwards */
    uint64_t reserved[4];
} unbraid_channel;

/* In seconds along the stored samples, whatever the pauses; in samples if the rate is unknown. */
typedef struct {
    double onset;
    double duration;
    const char *text;
    const char *channel; /* the name of the one that it is about; NULL for all */
    uint64_t reserved[2];
} unbraid_annotation;

/* Only the library makes and frees a recording, and later releases may append fields. It holds its
 * own copy of the files, which may change or go afterwards. */
typedef struct {
    unbraid_data data; /* the signal, with segments, bad spans, rate and names: ready for a fit */
    const size_t *signal;            /* data.channels: each one's index in `channels` */
    const unbraid_channel *channels; /* all of them, in the file's order */
    size_t channel_count;
    const unbraid_annotation *annotations; /* by onset */
    size_t annotation_count;
    const char *format;   /* such as "EDF+" or "table" */
    const char *start;    /* "2024-03-05T10:20:30.000000", with no time zone; or NULL */
    const char *notes;    /* a line for each rule that was applied */
    const char *warnings; /* a line for each part of the files that is missing */
} unbraid_recording;

/* Starts as {0}. Each is as the program's option of that name, and may be NULL or 0. */
typedef struct {
    const char *channels;
    const char *exclude;
    double rate;
    const char *variable;
    const char *orientation; /* "samples-first" or "channels-first" */
    const char *join;        /* "segments" or "channels" */
    const char *decimal;     /* "point" or "comma" */
    const char *encoding;
    const unbraid_model *model; /* the signal becomes this model's channels, in its order */
    int threads;
    uint64_t reserved[8];
} unbraid_read_options;

/* Reads one or more files as one recording. `options` may be NULL. */
UNBRAID_API unbraid_status unbraid_read(const char *const *paths, size_t count,
                                        const unbraid_read_options *options,
                                        unbraid_recording **recording, unbraid_error *error);
UNBRAID_API void unbraid_recording_free(unbraid_recording *recording);

/* Fills `rows` (count x data.channels) with the signal from sample `first` on. */
UNBRAID_API unbraid_status unbraid_read_signal(const unbraid_recording *recording, size_t first,
                                               size_t count, double *rows, unbraid_error *error);

/* The same for any one of `channels`. Text reads as NaN. */
UNBRAID_API unbraid_status unbraid_read_channel(const unbraid_recording *recording, size_t channel,
                                                size_t first, size_t count, double *values,
                                                unbraid_error *error);

/* Starts as {0}. */
typedef struct {
    /* The data take the place of this recording's signal, and all else of it is kept, as by
     * `clean`. With no data, its signal is written, as by `convert`. */
    const unbraid_recording *like;

    /* Without `like`, these describe the data, beside its own rate, names, segments and bad spans.
     */
    const char *const *units; /* channels, or NULL */
    const unbraid_annotation *annotations;
    size_t annotation_count;
    const char *start; /* as in a recording, or NULL */

    bool round; /* lets values be rounded to fit EDF, BDF, BrainVision or FLAC */
    int threads;
    uint64_t reserved[8];
} unbraid_write_options;

/* Writes a file in the format of its extension, whole or not at all. `options` may be NULL. If
 * `notes` is not, it gets a line for each thing that was not kept: free it with unbraid_text_free.
 */
UNBRAID_API unbraid_status unbraid_write(const char *path, const unbraid_data *data,
                                         const unbraid_write_options *options, char **notes,
                                         unbraid_error *error);

#ifdef __cplusplus
}
#endif

#endif
