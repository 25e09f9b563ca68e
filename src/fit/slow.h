/* Slow sources have few independent values. They correlate by chance, which misleads densities and
 * the witness, while noise and short filters mislead a model of time. So one is also fitted to
 * means of consecutive samples, where it is misled least. */
#ifndef UB_SLOW_H
#define UB_SLOW_H

#include "fit/choose.h"

/* Does nothing unless the choice has a span. If `fit` takes the unmixing of the means, the choice
 * says so. */
unbraid_status ub_try_means(const ub_problem *problem, ub_linear_fit *fit, ub_choice *choice);

/* Curves of a few swings can be recombined into others that look as independent, and into pure
 * tones that look far more so. So no pair of them is promised much, unless their steps tell. */
unbraid_status ub_doubt_trends(const ub_problem *problem, ub_linear_fit *fit, ub_choice *choice);

#endif
