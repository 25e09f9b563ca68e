/* Files as bytes in memory, which last as long as the recording. */
#ifndef UB_MAP_H
#define UB_MAP_H

#include "platform/files.h"
#include "recording/recording.h"

/* Maps a file, or reads a pipe to its end, and lists it among the recording's files. */
unbraid_status ub_map_file(const ub_input *input, const char *path, ub_bytes *bytes);

/* The path of a regular file beside the input, or NULL. Any letter case will do: headers come from
 * systems that ignore it. */
const char *ub_find_beside(const ub_input *input, const char *name);

/* The path of the file that the header field `field` calls `name`, or NULL. A set of files that was
 * renamed or copied still has the old names inside, so the one with the input's own stem is taken
 * where the named one is missing or belongs to another header. */
const char *ub_find_companion(const ub_input *input, const char *field, const char *name);

/* Maps that file, or fails. */
unbraid_status ub_map_companion(const ub_input *input, const char *field, const char *name,
                                ub_bytes *bytes);

/* What follows the last dot of the file's name, or "". */
const char *ub_extension(const char *path);

/* The path with another extension. */
const char *ub_with_extension(ub_arena *arena, const char *path, const char *extension);

#endif
