/* Between this project's UTF-8 and errno, and Windows's UTF-16 and error codes. */
#ifndef UB_WIDE_H
#define UB_WIDE_H

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "platform/files.h"

/* A full path in the form that may pass 260 characters. */
typedef struct {
    wchar_t text[UB_PATH_BYTES];
} ub_wide_path;

/* These two set errno if they fail. */
bool ub_os_widen(const char *path, ub_wide_path *wide);
bool ub_os_narrow(const wchar_t *wide, char *text, size_t room);

/* Passes on a call's result, and if that is false, sets errno from the last error. */
bool ub_os_succeeded(bool result);

#endif
