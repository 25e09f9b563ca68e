/* Decimal numbers, exact both ways, and several times as fast as strtod and printf. */
#ifndef UB_NUMBER_H
#define UB_NUMBER_H

#include "recording/recording.h"

/* Room for any number that is printed. */
enum { UB_NUMBER_BYTES = 32 };

/* Reads a plain number such as -1.5e3, with the given decimal mark, correctly rounded. Returns
 * where it ends, or NULL if there is none at `start`. */
const char *ub_scan_number(const char *start, const char *end, char mark, double *value);

/* A whole field as a plain number with either mark; NaN if it is none. */
double ub_field_number(ub_bytes field);

/* Prints the fewest digits, or one more, that read back as the same double; or as the same float,
 * if `single`. Returns the end; adds no zero. */
char *ub_print_number(char *text, double value, bool single, char mark);

#endif
