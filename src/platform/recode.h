/* Text from one encoding to another. */
#ifndef UB_RECODE_H
#define UB_RECODE_H

#include <stddef.h>
#include <stdint.h>

/* Encodings go by iconv's names; "UTF-16" and "UTF-32" follow a byte-order mark. What is not valid
 * is left out or replaced. `out` has room for 4 x size bytes. Returns how many it filled, or
 * SIZE_MAX if an encoding is not known. */
size_t ub_os_recode(const char *from, const char *to, const char *text, size_t size, char *out);

#endif
