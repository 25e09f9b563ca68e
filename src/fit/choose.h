/* The choice of what tells the sources apart. Candidates go from the one that assumes most to the
 * one that assumes least, and the first that the data do not refute is taken. */
#ifndef UB_CHOOSE_H
#define UB_CHOOSE_H

#include "prepare/nuisance.h"
#include "unmix/problem.h"

/* Why no model of time was taken. */
typedef enum {
    UB_TIME_USED,
    UB_TIME_NOT_WANTED, /* by the settings */
    UB_TIME_ASYMMETRIC, /* the sources are not independent processes */
    UB_TIME_REFUTED     /* by a witness */
} ub_verdict_on_time;

typedef struct {
    ub_verdict_on_time time;
    bool coloured;   /* some sources correlate over time */
    bool asymmetric; /* some channels lead others */
    bool steps_tell; /* the differences alone part all sources, so they are not mostly noise */
    size_t span;     /* how many samples could be averaged, or 0: see slow.h */
    bool averaged;   /* and the unmixing comes from their means */
    bool trends;     /* some sources swing too seldom to be promised much */
    bool confirmed;  /* by the fit of a copy without a nuisance */
    bool suspects[UB_NUISANCES]; /* the data look as they would with this nuisance */
    bool misled[UB_NUISANCES];   /* see robust.h */
} ub_choice;

/* Fills a fit of the whole signal. Release its arena even on failure. */
unbraid_status ub_choose_fit(const ub_problem *problem, ub_linear_fit *fit, ub_choice *choice);

#endif
