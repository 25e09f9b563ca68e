/* The one driver. A fit has two halves, so that the choice among fits can stop after the cheap one.
 */
#ifndef UB_DRIVER_H
#define UB_DRIVER_H

#include "unmix/fixed_point.h"
#include "unmix/optimiser.h"
#include "unmix/problem.h"

enum { UB_MOST_STARTS = 2 };

/* Filters of this order hint at spectra that the model only approximates. */
enum { UB_RICH_ORDER = 8 };

typedef struct {
    size_t count;
    const double *unmixing[UB_MOST_STARTS]; /* n x n each */
    bool settled;                           /* no rough model could improve on them */
} ub_starts;

/* Takes the best of the starts and of the settings' restarts, or else the settings' init, and
 * chooses the sizes, all on the subset. The fit is one that has just begun. */
unbraid_status ub_fit_subset(const ub_problem *problem, ub_starts starts, ub_linear_fit *fit);

/* Converges on a signal, which is the subset or the whole. Corrects for sensor noise if that shows,
 * and fills the leakage. */
unbraid_status ub_converge(const ub_problem *problem, const ub_signal *signal, ub_linear_fit *fit);

/* The second half: converges on the whole signal, and adds what is left to add. */
unbraid_status ub_fit_whole(const ub_problem *problem, ub_linear_fit *fit);

/* Both halves of a fit by the fixed point, from a witness on the subset. Its sources get their
 * models afterwards. */
unbraid_status ub_fit_fixed_point(const ub_problem *problem, const ub_witness *start,
                                  ub_linear_fit *fit);

/* Gives a fit the unmixing and the error of another, which is of a copy that `sphere` (n x n) has
 * made white. Its sources get new models. */
unbraid_status ub_adopt_copy(const ub_problem *problem, const ub_linear_fit *of_copy,
                             const double *sphere, ub_linear_fit *fit);

/* ---- What the halves share ---- */

/* Begins an optimiser at the fit, with what the settings leave free. */
unbraid_status ub_begin_optimiser(const ub_problem *problem, const ub_signal *signal,
                                  const ub_linear_fit *fit, ub_arena *arena,
                                  ub_optimiser *optimiser);

/* Notes the optimiser's curvature in the fit, and starts each chain from its long-run shares. */
void ub_end_optimiser(const ub_optimiser *optimiser, ub_linear_fit *fit);

/* Searches for the sizes on a part of `signal`; see ub_choose_sizes. `gain` may be NULL. */
unbraid_status ub_search_groups(const ub_problem *problem, const ub_signal *signal,
                                ub_search_depth depth, ub_linear_fit *fit, double *gain);

#endif
