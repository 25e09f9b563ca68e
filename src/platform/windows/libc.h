/* Functions that Linux and macOS share, and Windows lacks. On Windows the build puts this header
 * before every C file. The macros keep the usual names out of the static library. */
#ifndef UB_LIBC_H
#define UB_LIBC_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <time.h>

#undef gmtime_r
#define getdelim ub_getdelim
#define gmtime_r ub_gmtime_r
#define memmem ub_memmem
#define setenv(name, value, replace) _putenv_s(name, value)
#define unsetenv(name) _putenv_s(name, "")
#define stpcpy ub_stpcpy
#define strcasestr ub_strcasestr
#define strerror ub_strerror

ssize_t getdelim(char **line, size_t *capacity, int end, FILE *file);
struct tm *gmtime_r(const time_t *seconds, struct tm *calendar); /* also before 1970 */
void *memmem(const void *bytes, size_t size, const void *part, size_t part_size);
char *stpcpy(char *to, const char *text);
char *strcasestr(const char *text, const char *part);
char *strerror(int cause); /* its own calls a file that is in use a "Resource device" */

#endif
