/* A model's sources, states and posteriors as files. */
#ifndef CLI_COLUMNS_H
#define CLI_COLUMNS_H

#include "session.h"

/* A model at work on a recording. Its arrays are NULL until they are computed whole. */
typedef struct {
    session *session;
    const unbraid_model *model;
    ub_recording *recording; /* NULL for a simulation */
    size_t samples;
    bool sources_whole;      /* `decode` computes the sources too, even where blocks would do */
    bool in_pieces;          /* `decode` computes nothing: see pieces.h */
    bool decodes_later;      /* `decode` has left the states and posteriors: see decoded.h */
    const double *baselines; /* of the recording's segments, or NULL for the model's mean */
    size_t *block_lengths;   /* room for the segments of one block */
    unbraid_outputs whole;
    unbraid_beats *beats; /* under `cyclic`, once decoded */

    const bool *remove;      /* for cleaning: sources */
    const bool *keep;        /* the opposite, if the sources to keep were named; or NULL */
    const bool *as_recorded; /* channels that it leaves alone, or NULL */
    unbraid_data artefacts;  /* if it has values: what goes in place of the flagged sources */
} application;

typedef enum { SOURCES, STATES, POSTERIORS, OUTPUT_KINDS } output_kind;

application application_of(session *self, const unbraid_model *model, ub_recording *recording);

/* Fails if `path` cannot take that output: call it before long work. */
unbraid_status check_columns(application *work, output_kind kind, const char *path);

/* Computes, in one pass, those outputs that need the whole recording. The sources of a model with
 * an unmixing matrix do not: they are computed block by block, as they are written. */
unbraid_status decode(application *work, const bool wanted[OUTPUT_KINDS]);

/* Call `decode` first. */
unbraid_status write_columns(application *work, output_kind kind, const char *path);

/* One source as a file of its own. Needs `sources_whole`. */
unbraid_status write_one_source(application *work, size_t source, const char *path);

/* Fails if `path` cannot take the cleaned recording: call it before long work. */
unbraid_status check_cleaned(application *work, const char *path);
unbraid_status write_cleaned(application *work, const char *path);

#endif
