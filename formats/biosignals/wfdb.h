/* PhysioNet's WFDB records: a text header, and files of samples that it describes. */
#ifndef UB_WFDB_H
#define UB_WFDB_H

#include "recording/recording.h"

unbraid_status ub_read_wfdb(const ub_input *input);

/* A signal line of a header. A sample in physical units is (stored - baseline) / gain. */
typedef struct {
    const char *file, *name, *unit;
    unsigned format;
    size_t per_frame; /* samples of it in each frame */
    size_t skew;      /* frames by which it is stored late */
    size_t offset;    /* bytes before its file's first frame */
    double gain, baseline;
    double initial;  /* the value from which format 8 counts */
    double checksum; /* the sum of its samples, modulo 65536; NaN if not given */
} ub_wfdb_signal;

/* A segment line. The name "~" is a gap. */
typedef struct {
    const char *name;
    size_t frames;
} ub_wfdb_segment;

typedef struct {
    double rate;   /* of frames, in Hz */
    size_t frames; /* 0 if not given */
    ub_start start;
    size_t signal_count, segment_count;
    ub_wfdb_signal *signals;   /* NULL if there are segments */
    ub_wfdb_segment *segments; /* or NULL */
} ub_wfdb_header;

unbraid_status ub_parse_wfdb_header(const ub_input *input, ub_wfdb_header *header);

/* Gives each signal's piece, whose `count` is its samples, and sets `frames` if it is not given. */
unbraid_status ub_read_wfdb_signals(const ub_input *input, ub_wfdb_header *header,
                                    ub_piece *pieces);

#endif
