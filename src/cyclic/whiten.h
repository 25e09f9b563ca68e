/* The background that beats are found against: a vector autoregression, whose innovations have a
 * covariance that changes within a fraction of a second. So a burst of muscle noise or a lost
 * electrode costs only the leads and the time that it touches. */
#ifndef UB_WHITEN_BACKGROUND_H
#define UB_WHITEN_BACKGROUND_H

#include "cyclic/track.h"

/* Leads are predicted from, and have a local covariance with, those of their own group alone. A
 * quarter of a second holds too few samples for more, and the cost stays linear in the leads. */
enum { UB_GROUP_LEADS = 8 };

typedef struct {
    size_t order;
    float *taps;    /* rows x UB_GROUP_LEADS x (order + 1), oldest first */
    float *spatial; /* rows x rows: the symmetric whitening that follows */
    ub_leads innovations;
} ub_whitening;

/* Fits the filter to `signal`, and applies it. */
unbraid_status ub_whiten_leads(ub_arena *arena, const ub_leads *signal, const ub_leads *seen,
                               ub_whitening *whitening);

/* Applies the filter to other rows. `scratch` and `result` are shaped as `signal`. */
void ub_whitening_apply(const ub_whitening *whitening, const ub_leads *signal,
                        const ub_leads *scratch, const ub_leads *result);

/* Its transpose, which turns scores into the evidence for an impulse in each lead. */
void ub_whitening_transposed(const ub_whitening *whitening, const ub_leads *scores,
                             const ub_leads *scratch, const ub_leads *result);

/* The rows of group `first` / UB_GROUP_LEADS. */
static inline size_t ub_group_size(const ub_leads *leads, size_t first) {
    return ub_min(ub_max(leads->rows - first, 1), UB_GROUP_LEADS);
}

#endif
