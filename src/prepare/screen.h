/* Finding the samples that a fit must not see. */
#ifndef UB_SCREEN_H
#define UB_SCREEN_H

#include "model/model.h"
#include "prepare/survey.h"

/* Why a sample is left out. */
typedef enum {
    UB_KEPT,
    UB_MARKED_UNUSABLE,
    UB_MISSING,
    UB_DROPOUT, /* in a long run where all channels are constant */
    UB_GLITCH,
    UB_CLIPPED,
    UB_REASON_COUNT
} ub_reason;

/* Fills starts[t] with whether a segment begins at t, and skipped[t] with a ub_reason. */
unbraid_status ub_screen(ub_job *job, const unbraid_data *data, const ub_channel_survey *channels,
                         uint8_t *starts, uint8_t *skipped);

size_t ub_count_skipped(const uint8_t *skipped, size_t samples, ub_reason reason);

/* Says how many samples were left out, and why. */
void ub_note_skipped(ub_notes *notes, const uint8_t *skipped, size_t samples);

/* Lists the glitches in the model. Check its arena. */
void ub_record_glitches(const uint8_t *skipped, size_t samples, unbraid_model *model);

#endif
