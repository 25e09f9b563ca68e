/* Decimal numbers, exact both ways and in any locale, and several times as fast as strtod and
 * printf. */
#ifndef UB_NUMBER_H
#define UB_NUMBER_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Room for any number that is printed. */
enum { UB_NUMBER_BYTES = 32 };

/* Reads a plain number such as -1.5e3, with the given decimal mark, correctly rounded. Returns
 * where it ends, or NULL if there is none at `start`. */
const char *ub_scan_number(const char *start, const char *end, char mark, double *value);

/* Reads up to `count` cells of a row, while each is a plain number with its mark in `marks`, and
 * returns how many. `*next` moves past their separators, and becomes NULL after the row's last. */
size_t ub_scan_numbers(const char **next, const char *end, char separator, const char *marks,
                       size_t count, double *values);

/* Prints the fewest digits that read back as the same double; or as the same float, if `single`.
 * Returns the end; adds no zero. */
char *ub_print_number(char *text, double value, bool single, char mark);

#ifdef __cplusplus
}
#endif

#endif
