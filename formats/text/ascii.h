/* Text for headers that hold only ASCII. */
#ifndef UB_ASCII_H
#define UB_ASCII_H

#include "base/memory.h"

/* Spells UTF-8 without accents and signs: "\u00B0C" is "degC". What has no such spelling becomes a
 * question mark, and makes `*whole` false. */
const char *ub_to_ascii(ub_arena *arena, const char *text, bool *whole);

#endif
