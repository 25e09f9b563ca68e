/* The coupled model's parameters while they are fitted, with their priors. */
#ifndef UB_COUPLING_H
#define UB_COUPLING_H

#include "base/memory.h"
#include "base/status.h"

/* The stride of the filters. Tap 0 is 1, and tap l is minus the model's coefficient at lag l. */
enum { UB_TAPS = UNBRAID_MAX_ORDER + 1 };

/* Samples of prior belief in each state's covariance. */
#define UB_COVARIANCE_PRIOR 1.0

/* The same in uncorrelated sources. Where the full form cannot tell two sources apart, the
 * likelihood alone would often draw them into one. */
#define UB_CORRELATION_PRIOR 12.0

/* The parts that a fit may change. */
typedef struct {
    bool unmixing, filters, states;
} ub_freedom;

/* Sources have about unit variance. */
typedef struct {
    size_t n;
    bool full;
    size_t capacity;      /* the most states that it can hold */
    const double *metric; /* n x n, borrowed: the covariance of the signal */
    double *unmixing;     /* n x n */
    size_t *orders;       /* n */
    double *taps;         /* n x UB_TAPS, zero past a source's order */
    unbraid_chain chain;
    double *covariances;                  /* states x ub_coupling_area() */
    double *typical;                      /* n: the innovations' variances, which scale the prior */
    double occupancy[UNBRAID_MAX_STATES]; /* the samples in each state, as last seen */
} ub_coupling;

/* A covariance is a list of square blocks: one of n rows if it is full, else n of one row. */
static inline size_t ub_coupling_block(const ub_coupling *coupling) {
    return coupling->full ? coupling->n : 1;
}

static inline size_t ub_coupling_area(const ub_coupling *coupling) {
    return coupling->n * ub_coupling_block(coupling);
}

/* Where state k's entry (i, i) lies, in the covariances or any array of their shape. */
static inline size_t ub_own_entry(const ub_coupling *coupling, size_t k, size_t i) {
    return k * ub_coupling_area(coupling) + (coupling->full ? i * (coupling->n + 1) : i);
}

/* White sources of unit variance in one state, and the identity. Check the arena. */
ub_coupling ub_coupling_create(ub_arena *arena, size_t n, bool full, size_t capacity,
                               const double *metric);

/* `to` has the same form and room for the states. */
void ub_coupling_assign(ub_coupling *to, const ub_coupling *from);

/* Check the arena. */
ub_coupling ub_coupling_copy(ub_arena *arena, const ub_coupling *from);

/* The largest order. */
size_t ub_coupling_order(const ub_coupling *coupling);

/* For BIC, without the unmixing, which every model has. */
size_t ub_coupling_freedoms(const ub_coupling *coupling);

/* Replaces one covariance by its Cholesky factors. Returns its log det, or NaN if it has none. */
double ub_coupling_factor(const ub_coupling *coupling, double *covariance);

/* Fills the inverses of the covariances, and the log det of each covariance. False if one is not
 * positive definite. */
bool ub_coupling_invert(const ub_coupling *coupling, double *precisions, double *log_dets);

/* The covariance of the sources (n x n). `scratch` holds n x n. */
void ub_source_covariance(const ub_coupling *coupling, double *scratch, double *covariance);

/* Multiplies source i's innovation by `factor` in every state. */
void ub_scale_innovation(const ub_coupling *coupling, size_t i, double factor);

/* Replaces each full covariance S by turn S turn'. `scratch` holds n x n. */
void ub_turn_covariances(const ub_coupling *coupling, const double *turn, double *scratch);

/* Gives the sources unit variance, and centres the prior on their innovations. `scratch` holds
 * 2 n x n. */
void ub_coupling_normalise(const ub_coupling *coupling, double *scratch);

/* What dither (see UB_DITHER) adds to the variance of source i's innovation. */
double ub_dither_variance(const ub_coupling *coupling, size_t i);

/* Fills `padded` with the states' sums of v v', after dither and prior have added theirs. */
void ub_pad_scatter(const ub_coupling *coupling, const double *occupancy, const double *scatter,
                    double *padded);

/* EM's updates, from the padded sums and from the expected transitions (states x states). */
void ub_update_covariances(ub_coupling *coupling, const double *occupancy, const double *padded);
void ub_update_transitions(const ub_coupling *coupling, const double *counts);

/* The log prior of the covariances and the chain. */
double ub_states_log_prior(const ub_coupling *coupling, const double *precisions,
                           const double *log_dets);

/* That of the unmixing, under the full form. `scratch` holds 2 n x n. */
double ub_unmixing_log_prior(const ub_coupling *coupling, double *scratch);

#endif
