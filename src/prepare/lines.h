/* Takes out of a signal all that repeats: hum with its harmonics, seasons, or the mean response to
 * a steady stimulus. In a long frame these are narrow lines, and the rest loses little with them.
 */
#ifndef UB_LINES_H
#define UB_LINES_H

#include "prepare/signal.h"

/* Fills `copy`, which has the shape of the signal's start, with that less `all` its lines or the
 * strongest. The same frequencies go from every row. `usable` (a row) is 1 where the copy can be
 * trusted, and 0 near its ends; it is 0 everywhere if there was no line. */
unbraid_status ub_remove_lines(ub_job *job, const ub_signal *signal, bool all,
                               const ub_signal *copy, float *usable);

#endif
