/* What a channel's name says about it. */
#ifndef UB_NAMES_H
#define UB_NAMES_H

#include "recording/recording.h"

/* Whether a list of small words, each between spaces, holds this one in any letter case. */
bool ub_is_listed(const char *list, const char *word, size_t length);

/* The same for any word of a name: "EEG.RawCq" has eeg, rawcq, raw and cq; "GYROX" has gyro. */
bool ub_has_word(const char *name, const char *list);

/* The type that a name or a file's own type field ("EOG", "STIM") tells; UB_SIGNAL if none. */
ub_channel_type ub_type_from_name(const char *name);

/* The unit with "u" for a micro sign. */
const char *ub_plain_unit(ub_arena *arena, const char *unit);

/* Gives a channel the file's name for it, and the type that this tells. */
void ub_name_channel(ub_recording *recording, size_t index, const char *name);

/* Gives a channel the type in a file's own field, which says EEG of much that its name does not. */
void ub_set_type(ub_channel *channel, const char *field);

/* Names the unnamed channels, and numbers those that share a name: "T8", "T8#2". */
void ub_make_names_unique(ub_recording *recording);

/* The channel of this name, or else the only one that differs from it just in letter case and
 * trailing dots; `channel_count` if there is none. */
size_t ub_find_channel(const ub_recording *recording, const char *name);

/* The first few names, with commas, for a message. */
const char *ub_some_names(const ub_recording *recording, ub_arena *arena);

#endif
