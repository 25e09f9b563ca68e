/* Medians, ranks and permutations. */
#ifndef UB_ORDER_H
#define UB_ORDER_H

#include <stddef.h>

/* Sorts the values, and returns the middle one or the upper of the two. 0 if there are none. */
double ub_median(size_t count, double *values);

/* The same with the mean of the two, so that it changes sign with the values. */
double ub_symmetric_median(size_t count, double *values);

/* order[rank] is the index of the key of that rank, rising; ties keep their order. */
void ub_rank_by(size_t count, const double *keys, size_t *order);

/* Item order[i] becomes item i, in each of `repeats` consecutive lists of `count` items of `bytes`
 * each. `items` may be NULL. */
void ub_reorder(void *items, size_t repeats, size_t count, size_t bytes, const size_t *order);

#endif
