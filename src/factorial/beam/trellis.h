/* The beam over a whole recording. Time is cut into overlapping blocks for the threads. In each,
 * the beam runs forwards and leaves a trellis, along whose edges the posteriors flow back. */
#ifndef UB_TRELLIS_H
#define UB_TRELLIS_H

#include "factorial/estimate.h"

/* Posterior sums over the samples of a state, of p, the source's last value, and of e, its noise.
 */
typedef struct {
    double count, p, pp, e, ep, ee;
} ub_regression_sums;

typedef struct {
    double choices[UNBRAID_MAX_STATES + 1][UNBRAID_MAX_STATES]; /* from each state, then a start */
    ub_regression_sums held[UNBRAID_MAX_STATES], onset[UNBRAID_MAX_STATES];
} ub_source_sums;

/* All doubles, so that it adds as an array. */
typedef struct {
    double log_likelihood; /* nats, in the recording's units */
    double samples;
    double strain;           /* the posterior that ran through the last quarter of a full beam */
    double noise;            /* its posterior sum of squares, gaps too */
    ub_source_sums source[]; /* if asked for */
} ub_trellis_sums;

typedef struct {
    const unbraid_model *model; /* whole, of one channel */
    const ub_observed *observed;
    size_t width;       /* of the beam, below 2^15 */
    size_t samples;     /* if not 0, only about so many are visited, spread over the recording */
    const bool *tally;  /* sources: those whose sums are wanted; or NULL */
    ub_decoded decoded; /* zeroed */
    const char *stage;  /* to report */
    double to;          /* where it takes the progress bar */
} ub_trellis_request;

/* The width that decoding this model takes: more, the more joint states are likely. */
size_t ub_beam_width(const unbraid_model *model);

/* Whether the beam is likely to have lost its way for a good part of the pass. */
bool ub_beam_was_narrow(const unbraid_model *model, const ub_trellis_sums *sums);

/* The sums live in the arena. UNBRAID_CANCELLED if the job is interrupted. */
unbraid_status ub_trellis_pass(ub_job *job, ub_arena *arena, const ub_trellis_request *request,
                               ub_trellis_sums **sums);

#endif
