#include "text/date.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "text/encoding.h"

/* Days since 1970. Years that begin in March have their leap day last. timegm takes a lock, and is
 * too slow for every row of a table. */
static int64_t days_of(int year, int month, int day) {
    const int64_t years = year - (month <= 2), months = (month + 9) % 12;
    return years * 365 + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5 + day -
           719469;
}

ub_start ub_make_start(int year, int month, int day, int hour, int minute, double second) {
    if (year < 1 || year > 9999 || month < 1 || month > 12 || day < 1 || day > 31 || hour < 0 ||
        hour > 24 || minute < 0 || minute > 59 || !(second >= 0 && second < 62)) {
        return (ub_start){0};
    }
    const int64_t minutes = (days_of(year, month, day) * 24 + hour) * 60 + minute;
    return (ub_start){true, minutes * 60 + (int64_t)second, second - floor(second)};
}

ub_start ub_start_at(double seconds) {
    const double whole = floor(seconds + 0.5e-6);
    return (ub_start){true, (int64_t)whole, fmax(round((seconds - whole) * 1e6) / 1e6, 0)};
}

struct tm ub_calendar(ub_start start, double later, long *microseconds) {
    const long long total = llround(fmin(fmax(start.fraction + later, 0), 1e11) * 1e6);
    const time_t seconds = start.seconds + total / 1000000;
    *microseconds = (long)(total % 1000000);
    struct tm calendar = {0};
    gmtime_r(&seconds, &calendar);
    return calendar;
}

const char *ub_print_start(ub_arena *arena, ub_start start) {
    long microseconds = 0;
    const struct tm time = ub_calendar(start, 0, &microseconds);
    return ub_print(arena, "%04d-%02d-%02dT%02d:%02d:%02d.%06ld", time.tm_year + 1900,
                    time.tm_mon + 1, time.tm_mday, time.tm_hour, time.tm_min, time.tm_sec,
                    microseconds);
}

typedef struct {
    const char *next;
    const char *end;
} cursor;

static bool take(cursor *text, const char *one_of) {
    const bool found = text->next < text->end && *text->next && strchr(one_of, *text->next) != NULL;
    text->next += found;
    return found;
}

/* Up to six digits; -1 if there are none. */
static int take_whole(cursor *text) {
    int value = -1;
    for (int i = 0; i < 6 && text->next < text->end && isdigit((unsigned char)*text->next); i++) {
        value = (value < 0 ? 0 : value * 10) + (*text->next++ - '0');
    }
    return value;
}

static double take_fraction(cursor *text) {
    double digits = 0, scale = 1;
    if (take(text, ".,:")) {
        for (; text->next < text->end && isdigit((unsigned char)*text->next); text->next++) {
            digits = scale < 1e15 ? digits * 10 + (*text->next - '0') : digits;
            scale = scale < 1e15 ? scale * 10 : scale;
        }
    }
    return digits / scale;
}

/* Adds a time of day, with AM, PM or a zone, which must end the text. */
static bool take_clock(cursor *text, bool dated, ub_start *time) {
    int hour = take_whole(text);
    int minute = take(text, ":") ? take_whole(text) : -1;
    const bool with_seconds = take(text, ":");
    int second = with_seconds ? take_whole(text) : 0;
    const char *before_fraction = text->next;
    time->fraction = take_fraction(text);
    if (hour < 0 || minute < 0 || minute > 59 || second < 0 || second > 61) {
        return false;
    }
    if (!with_seconds && !dated && text->next > before_fraction) { /* minutes and seconds */
        second = minute;
        minute = hour;
        hour = 0;
    }
    const ub_bytes rest = ub_trim((ub_bytes){text->next, (size_t)(text->end - text->next)});
    const bool half_day = ub_spells(rest, "am") || ub_spells(rest, "pm");
    hour = half_day ? hour % 12 + 12 * ub_spells(rest, "pm") : hour;
    time->seconds += ((int64_t)hour * 60 + minute) * 60 + second;
    const bool zone = ub_spells(rest, "z") || ub_spells(rest, "utc") ||
                      (dated && rest.size >= 3 && rest.size <= 6 && strchr("+-", rest.start[0]));
    return rest.size == 0 || half_day || zone;
}

/* The place, from 1, of the next word among English names that may be cut to three letters. */
static int take_name(cursor *text, const char *const *names) {
    size_t length = 0;
    while (text->next + length < text->end && isalpha((unsigned char)text->next[length])) {
        length++;
    }
    for (int i = 0; length >= 3 && names[i] != NULL; i++) {
        if (strncasecmp(names[i], text->next, length) == 0) {
            text->next += length;
            return i + 1;
        }
    }
    return -1;
}

typedef struct {
    int value;        /* -1 if there is none */
    ptrdiff_t digits; /* 0 for a month's name */
} date_part;

static date_part take_part(cursor *text) {
    static const char *const MONTHS[] = {"january",  "february", "march",  "april",     "may",
                                         "june",     "july",     "august", "september", "october",
                                         "november", "december", NULL};
    const char *start = text->next;
    const int value = take_whole(text);
    return value >= 0 ? (date_part){value, text->next - start}
                      : (date_part){take_name(text, MONTHS), 0};
}

static void skip(cursor *text, const char *any_of) {
    while (take(text, any_of)) {
    }
}

/* Three parts, between which a space can stand only if one is a month's name. */
static bool take_parts(cursor *text, date_part parts[3], bool *dotted) {
    static const char *const DAYS[] = {"monday", "tuesday",  "wednesday", "thursday",
                                       "friday", "saturday", "sunday",    NULL};
    if (take_name(text, DAYS) > 0) {
        skip(text, ", ");
    }
    bool spaced = false;
    for (int i = 0; i < 3; i++) {
        *dotted = text->next < text->end && *text->next == '.';
        if (i > 0) {
            spaced |= !take(text, "-/.");
            skip(text, ", ");
        }
        parts[i] = take_part(text);
        if (parts[i].value < 0) {
            return false;
        }
    }
    return !spaced || parts[0].digits == 0 || parts[1].digits == 0;
}

static bool take_date(cursor *text, ub_date_order order, ub_start *date) {
    date_part parts[3];
    bool dotted = false;
    if (!take_parts(text, parts, &dotted)) {
        return false;
    }
    if (parts[0].digits == 4) {
        *date = ub_make_start(parts[0].value, parts[1].value, parts[2].value, 0, 0, 0);
        return date->known;
    }
    /* No country puts the month first between dots. Short years are 1969 to 2068, as in POSIX. */
    order = parts[0].digits == 0             ? UB_MONTH_FIRST
            : parts[1].digits == 0 || dotted ? UB_DAY_FIRST
                                             : order;
    const bool day_first = order == UB_EITHER_FIRST ? parts[0].value > 12 : order == UB_DAY_FIRST;
    const int year = parts[2].value + (parts[2].digits != 2  ? 0
                                       : parts[2].value < 69 ? 2000
                                                             : 1900);
    *date = ub_make_start(year, parts[day_first].value, parts[!day_first].value, 0, 0, 0);
    const bool valid = date->known && (parts[2].digits == 2 || parts[2].digits == 4);
    date->known = order != UB_EITHER_FIRST;
    return valid;
}

bool ub_parse_ordered_time(ub_bytes text, ub_date_order order, ub_start *time) {
    cursor place = {text.start, text.start + text.size};
    const bool dated = take_date(&place, order, time);
    if (!dated) {
        *time = (ub_start){0};
        place.next = text.start;
    } else if (place.next == place.end) {
        return true;
    } else {
        skip(&place, "T _,");
    }
    return take_clock(&place, dated, time);
}
