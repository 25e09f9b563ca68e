/* The one comparison: Hausman's test of an estimate against a witness that assumes less.
 *
 * If the estimate's model is right, it is the more precise of the two, and the witness differs from
 * it by the witness's own error. A difference far beyond that refutes the model, unless the
 * witness's own outputs are plainly not independent. */
#ifndef UB_COMPARE_H
#define UB_COMPARE_H

#include "unmix/fixed_point.h"
#include "unmix/problem.h"

typedef struct {
    const double *unmixing; /* n x n */
    /* n x n, or NULL. It is raised by any difference that the witness's error does not explain. */
    double *leakage;
    /* n, or NULL: the most variance that white sensor noise can have in each output. It makes the
     * outputs correlate, which the witness's cannot. */
    const double *noise;
    /* It goes by densities itself, and better, so only a witness that cannot be chance may overrule
     * it. A model of time loses to the mixtures on less. */
    bool timeless;
    bool cautious;    /* its leakage is a bound, so a witness that claims less refutes nothing */
    bool outright;    /* any difference counts, however dependent the witness's outputs are */
    double tolerated; /* times the witness's error: what the difference may hold beyond the usual */
} ub_suspect;

unbraid_status ub_confront(const ub_problem *problem, const ub_suspect *suspect,
                           const ub_witness *witness, bool *refuted);

/* Whether a witness has shown that it leaves at most half the interference that `leakage` does.
 * Estimates of an error scatter by nearly that. */
bool ub_is_more_precise(size_t n, const ub_witness *witness, const double *leakage);

#endif
