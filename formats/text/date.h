/* Dates and times of day, with no time zones. */
#ifndef UB_DATE_H
#define UB_DATE_H

#include <time.h>

#include "recording/recording.h"

/* Not `known` if a part is out of range. */
ub_start ub_make_start(int year, int month, int day, int hour, int minute, double second);

/* The calendar time some seconds after a start, and its microseconds. */
struct tm ub_calendar(ub_start start, double later, long *microseconds);

/* Reads 2024-03-01T12:00:53.3, 01/03/2024 12:00:53 PM, 12:00:53.329, 0:53.329 or 2024-03-01.
 * `time` is `known` only for a date that begins with the year: of the others, which may be day or
 * month first, only the time of day is read. */
bool ub_parse_time(ub_bytes text, ub_start *time);

static inline double ub_seconds_of(ub_start time) {
    return (double)time.seconds + time.fraction;
}

#endif
