/* Printing decimal numbers: exact, in any locale, and several times as fast as printf. */
#ifndef UB_DECIMAL_H
#define UB_DECIMAL_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Room for any number that is printed. */
enum { UB_NUMBER_BYTES = 32 };

/* Prints the fewest digits that read back as the same double; or as the same float, if `single`.
 * Returns the end; adds no zero. */
char *ub_print_number(char *text, double value, bool single, char mark);

#ifdef __cplusplus
}
#endif

#endif
