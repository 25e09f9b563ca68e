/* From a recording to the signal that `independent` and `coupled` fit, and from their result back
 * to the recording's units. */
#ifndef UB_PREPARE_H
#define UB_PREPARE_H

#include "model/model.h"
#include "prepare/baselines.h"
#include "prepare/shuffle.h"
#include "prepare/signal.h"
#include "prepare/whiten.h"

typedef struct {
    ub_arena arena;
    /* sphere (x - mean): white, unless the settings' init has a mixing. Then it is
     * that model's sources, and `given` is set. */
    ub_signal signal;
    const char *const *names; /* of the channels, or NULL */
    const double *start; /* signal.rows squared: a separation that is already at hand, or NULL */
    bool given;
    bool own_baselines;         /* each segment was moved to the first one's baseline */
    ub_moments moments;         /* of what the fit sees; its mean is the one to use */
    double *sphere;             /* signal.rows x channels */
    double *unsphere;           /* channels x signal.rows */
    double *rounding_deviation; /* channels: what the grid of their values adds, in their units */
    size_t samples;             /* of the recording */
    uint8_t *skipped;           /* samples: a ub_reason each */
    ub_notes notes;
    ub_shuffled shuffled; /* views of the recording, which the signal may go on reading */
    ub_levelled levelled;
} ub_prepared;

/* Below this, a covariance says nothing and any matrix seems to separate. */
static inline size_t ub_samples_needed(size_t sources) {
    return 2 * sources + 6;
}

/* Follows the settings' sources, highpass, init and fix. The result must stay where it is. Free it
 * even on failure. */
unbraid_status ub_prepare(ub_job *job, const unbraid_data *data, ub_prepared *prepared);
void ub_prepared_free(ub_prepared *prepared);

/* Keeps only `rows` directions of a white signal, given as orthonormal rows. */
unbraid_status ub_prepared_reduce(ub_job *job, ub_prepared *prepared, const double *directions,
                                  size_t rows);

/* Turns a model of the signal into one of the recording. It needs the unmixing, the sources and
 * their log-likelihood as densities of the signal; `noise_covariance`, if there, is of the signal.
 * Fills in the mixing, the notes and the glitches. Unless a model was given, the sources get unit
 * variance and their fixed order and sign. */
unbraid_status ub_prepared_restore(ub_job *job, const ub_prepared *prepared, unbraid_model *model);

#endif
