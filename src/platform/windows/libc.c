#include "platform/windows/libc.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

ssize_t getdelim(char **line, size_t *capacity, int end, FILE *file) {
    size_t length = 0;
    for (int byte = EOF; byte != end && (byte = getc(file)) != EOF; (*line)[length] = '\0') {
        if (length + 2 > *capacity) {
            char *larger = realloc(*line, 2 * *capacity + BUFSIZ);
            if (larger == NULL) {
                errno = ENOMEM;
                return -1;
            }
            *line = larger;
            *capacity = 2 * *capacity + BUFSIZ;
        }
        (*line)[length++] = (char)byte;
    }
    return length > 0 ? (ssize_t)length : -1;
}

/* The C library's starts at 1970. The calendar, weekdays included, repeats every 400 years. */
struct tm *gmtime_r(const time_t *seconds, struct tm *calendar) {
    const time_t period = 146097LL * 86400;
    const time_t within = (*seconds % period + period) % period;
    const time_t years = (*seconds / period - (*seconds % period < 0)) * 400;
    if (llabs(years) > INT_MAX / 2 || gmtime_s(calendar, &within) != 0) {
        return NULL;
    }
    calendar->tm_year += (int)years;
    return calendar;
}

void *memmem(const void *bytes, size_t size, const void *part, size_t part_size) {
    for (size_t at = 0; at + part_size <= size; at++) {
        if (memcmp((const char *)bytes + at, part, part_size) == 0) {
            return (char *)bytes + at;
        }
    }
    return NULL;
}

char *stpcpy(char *to, const char *text) {
    const size_t length = strlen(text);
    return (char *)memcpy(to, text, length + 1) + length;
}

char *strcasestr(const char *text, const char *part) {
    for (const size_t length = strlen(part); _strnicmp(text, part, length) != 0; text++) {
        if (*text == '\0') {
            return NULL;
        }
    }
    return (char *)text;
}

#undef strerror
char *ub_strerror(int cause) {
    return cause == EBUSY ? "Another program is using it" : strerror(cause);
}

static int fold(char letter, int flags) {
    return flags & FNM_CASEFOLD ? tolower((unsigned char)letter) : (unsigned char)letter;
}

/* What follows the pattern's first element, if that matches the letter; else NULL. */
static const char *match_letter(const char *pattern, char letter, int flags) {
    const int wanted = fold(letter, flags);
    if (*pattern == '[') {
        const bool negated = pattern[1] == '!' || pattern[1] == '^';
        const char *next = pattern + 1 + negated;
        const char *end = *next != '\0' ? strchr(next + 1, ']') : NULL; /* the first may be a ] */
        bool listed = false;
        for (; end != NULL && next < end; next++) {
            const int low = fold(*next, flags);
            next += next[1] == '-' && next + 2 < end ? 2 : 0;
            listed |= wanted >= low && wanted <= fold(*next, flags);
        }
        if (end != NULL) {
            return listed != negated ? end + 1 : NULL;
        }
    }
    const bool any = *pattern == '?';
    pattern += *pattern == '\\';
    return any || fold(*pattern, flags) == wanted ? pattern + 1 : NULL;
}

/* Only the last star ever needs to take more. */
int fnmatch(const char *pattern, const char *text, int flags) {
    const char *after_star = NULL, *taken_until = NULL;
    while (*text != '\0' || *pattern == '*') {
        const char *rest = NULL;
        if (*pattern == '*') {
            after_star = ++pattern;
            taken_until = text;
        } else if ((rest = match_letter(pattern, *text, flags)) != NULL) {
            pattern = rest;
            text++;
        } else if (after_star != NULL) {
            pattern = after_star;
            text = ++taken_until;
        } else {
            return FNM_NOMATCH;
        }
    }
    return *pattern == '\0' ? 0 : FNM_NOMATCH;
}
