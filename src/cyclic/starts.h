/* Where a search begins: series in which a source's beats may stand out, and periods to try. */
#ifndef UB_STARTS_H
#define UB_STARTS_H

#include "cyclic/background.h"

enum { UB_MOST_STARTS = 20 };

typedef struct {
    const float *evidence; /* a rough log-likelihood ratio of a beat at each sample */
    double period;
    double promise; /* the autocorrelation at that period */
} ub_start_point;

/* Starts as {0}, and keeps the most promising. */
typedef struct {
    size_t count;
    ub_start_point points[UB_MOST_STARTS];
} ub_starts;

/* From the most peaked combinations of the leads, at the widths of a foetal and an adult beat. */
unbraid_status ub_add_blind_starts(ub_arena *arena, const ub_background *background,
                                   ub_starts *starts);

/* From a beat that is known: `beat` has the background's rows and rate, with its peak in the
 * middle. */
unbraid_status ub_add_known_starts(ub_arena *arena, const ub_background *background,
                                   const ub_leads *beat, double period, ub_starts *starts);

#endif
