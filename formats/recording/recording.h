/* What readers build a recording from. Allocation failures are remembered, so that a reader can
 * add many things and ub_read_recording checks once. */
#ifndef UB_RECORDING_H
#define UB_RECORDING_H

#include "formats.h"
#include "recording/piece.h"

/* Limits on what a file may declare. */
enum { UB_MAX_FILE_CHANNELS = 16384, UB_MAX_HEADER_BYTES = 64 << 20 };

/* How the file laid the data out, so that a cleaned copy can look the same. */
typedef struct ub_origin {
    bool array;          /* NPY, NPZ or MAT */
    bool vector;         /* one axis only */
    bool channels_first; /* of the two axes of an array or an epoch */
    size_t epochs;       /* 0 unless the array had three axes */
    size_t trial_length; /* the samples of each of EEGLAB's epochs, or 0 */
    double trial_start;  /* the time of their first, in samples from the event that they are locked
                            to */
    const char *variable;
    int audio_bits; /* of integer samples, else 0 */
    const struct ub_edf_file *edf;
    const struct ub_table *table;
    const char *comment; /* BrainVision's [Comment] section; not NULL for that format */
} ub_origin;

/* The memory and mappings that a recording points into. */
typedef struct ub_holdings {
    ub_arena arena;
    struct ub_cleanup *cleanups;
} ub_holdings;

typedef struct {
    const char *start;
    size_t size;
} ub_bytes;

/* One file on its way into a recording. */
typedef struct {
    const char *path;  /* for messages and for finding companions */
    const char *asked; /* the companion through which the user named it, or NULL */
    ub_bytes bytes;
    const ub_read_options *options;
    ub_pool *pool;
    unbraid_error *error;
    ub_recording *recording;
    ub_arena *arena; /* the recording's */
} ub_input;

/* Fails with a message about the input's file. */
#define UB_REFUSE(input, format, ...)                                                              \
    UB_FAIL((input)->error, UNBRAID_BAD_DATA, "%s: " format, (input)->path, ##__VA_ARGS__)

/* Runs release(pointer, size) when the recording is freed; or at once, if this returns false. */
bool ub_hold(ub_holdings *holdings, void (*release)(void *, size_t), void *pointer, size_t size);
bool ub_hold_memory(ub_holdings *holdings, void *from_malloc);
void ub_holdings_release(ub_holdings *holdings);

/* Formatted text in the arena; "" when memory runs out. */
const char *ub_print(ub_arena *arena, const char *format, ...) UB_PRINTF(2, 3);

/* Makes room for item `count` of a list that was only ever grown by this call, and returns the
 * list; or NULL when memory runs out. */
void *ub_grow(ub_arena *arena, void *list, size_t count, size_t size);

void ub_add_line(ub_arena *arena, ub_notes *notes, const char *line);

#define UB_NOTE(input, ...)                                                                        \
    ub_add_line((input)->arena, &(input)->recording->notes, ub_print((input)->arena, __VA_ARGS__))

#define UB_WARN(input, format, ...)                                                                \
    ub_add_line((input)->arena, &(input)->recording->warnings,                                     \
                ub_print((input)->arena, "%s: " format, (input)->path, ##__VA_ARGS__))

/* Gives the recording its channels: unnamed signals, each with one piece of `samples` values for
 * the reader to describe. */
unbraid_status ub_add_channels(const ub_input *input, size_t count, size_t samples, double rate);

/* Points the pieces at an array: `layout` is channel 0, and the others follow at `spacing` bytes.
 */
void ub_lay_out(ub_recording *recording, ub_piece layout, ptrdiff_t spacing);

/* Sets a position in any unit, unless it is zero or not finite. */
void ub_locate(ub_channel *channel, double right, double front, double up);

void ub_annotate(ub_recording *recording, ub_annotation annotation);
void ub_put_break(ub_recording *recording, ub_break jump);
void ub_add_break(ub_recording *recording, double onset, double pause);

/* For sorting annotations and breaks, which both begin with their onset. */
int ub_by_onset(const void *a, const void *b);

/* The sample nearest to an onset, held within 0 to `samples`. Where the rate is unknown, onsets
 * count samples. */
size_t ub_sample_at(double onset, double rate, size_t samples);

static inline double ub_rate_or_one(double rate) {
    return rate > 0 ? rate : 1;
}

#endif
