/* Reading decimal numbers: exact, in any locale, and several times as fast as strtod. */
#ifndef UB_NUMBER_H
#define UB_NUMBER_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Reads a plain number such as -1.5e3, with the given decimal mark, correctly rounded. Returns
 * where it ends, or NULL if there is none at `start`. */
const char *ub_scan_number(const char *start, const char *end, char mark, double *value);

/* Reads up to `count` cells of a row, while each is a plain number with its mark in `marks`, and
 * returns how many. `*next` moves past their separators, and becomes NULL after the row's last. */
size_t ub_scan_numbers(const char **next, const char *end, char separator, const char *marks,
                       size_t count, double *values);

#ifdef __cplusplus
}
#endif

#endif
