/* Text of [sections] with key=value lines. Names match in any letter case. */
#ifndef UB_INI_H
#define UB_INI_H

#include "recording/recording.h"

/* Takes the next line off the text. False at its end. */
bool ub_next_line(ub_bytes *text, ub_bytes *line);

/* All that follows a heading such as "[Common Infos]"; empty if there is none. */
ub_bytes ub_ini_section(ub_bytes text, const char *heading);

/* Takes the next entry off a section. False at the next heading or the end. */
bool ub_next_entry(ub_bytes *section, ub_bytes *key, ub_bytes *value);

/* Empty if the section lacks the key. */
ub_bytes ub_ini_value(ub_bytes section, const char *key);

#endif
