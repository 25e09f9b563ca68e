/* The assignment problem. */
#ifndef UB_ASSIGN_H
#define UB_ASSIGN_H

#include "base/status.h"

/* Pairs rows with columns, one to one, for the highest sum of finite `gains` (rows x columns).
 * Sets column_of[row], to -1 for rows that are left over. */
unbraid_status ub_assign(size_t rows, size_t columns, const double *gains, int *column_of,
                         unbraid_error *error);

#endif
