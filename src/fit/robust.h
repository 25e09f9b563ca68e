/* A nuisance that reaches all sources misleads every candidate and the witness alike. So the chosen
 * fit faces Hausman's test once more, against a fit of a copy without that nuisance. */
#ifndef UB_ROBUST_H
#define UB_ROBUST_H

#include "fit/choose.h"

/* Tries the nuisances that the choice suspects. A copy's fit that refutes `fit` gives it its
 * unmixing and leakage, and the choice says so. */
unbraid_status ub_resist_nuisances(const ub_problem *problem, ub_linear_fit *fit,
                                   ub_choice *choice);

#endif
