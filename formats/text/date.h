/* Dates and times of day, with no time zones. */
#ifndef UB_DATE_H
#define UB_DATE_H

#include <time.h>

#include "recording/recording.h"

/* Not `known` if a part is out of range. */
ub_start ub_make_start(int year, int month, int day, int hour, int minute, double second);

/* The calendar time some seconds after a start, and its microseconds. */
struct tm ub_calendar(ub_start start, double later, long *microseconds);

typedef enum { UB_EITHER_FIRST, UB_DAY_FIRST, UB_MONTH_FIRST } ub_date_order;

/* Reads 2024-03-01T12:00:53.3, 01/03/2024 12:00:53 PM, 1 Mar 2024, 12:00:53.329 or 0:53.329. A time
 * of day alone is not `known`. Nor is a date such as 01/03/2024, unless its order is given. */
bool ub_parse_ordered_time(ub_bytes text, ub_date_order order, ub_start *time);

static inline bool ub_parse_time(ub_bytes text, ub_start *time) {
    return ub_parse_ordered_time(text, UB_EITHER_FIRST, time);
}

/* As 2024-03-01T12:00:53.300000. */
const char *ub_print_start(ub_arena *arena, ub_start start);

/* Seconds since 1970, to the microsecond. */
ub_start ub_start_at(double seconds);

static inline double ub_seconds_of(ub_start time) {
    return (double)time.seconds + time.fraction;
}

#endif
