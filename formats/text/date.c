#include "text/date.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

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

struct tm ub_calendar(ub_start start, double later, long *microseconds) {
    const long long total = llround(fmin(fmax(start.fraction + later, 0), 1e11) * 1e6);
    const time_t seconds = start.seconds + total / 1000000;
    *microseconds = (long)(total % 1000000);
    struct tm calendar = {0};
    gmtime_r(&seconds, &calendar);
    return calendar;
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
    if (take(text, ".,")) {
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

bool ub_parse_time(ub_bytes text, ub_start *time) {
    cursor place = {text.start, text.start + text.size};
    *time = (ub_start){0};
    const int first = take_whole(&place);
    const int second = take(&place, "-/.") ? take_whole(&place) : -1;
    const int third = second >= 0 && take(&place, "-/.") ? take_whole(&place) : -1;
    const bool dated = first >= 0 && third >= 0;
    if (!dated) {
        place.next = text.start;
    } else {
        *time = first > 999 ? ub_make_start(first, second, third, 0, 0, 0) : *time;
        if (place.next == place.end) {
            return time->known;
        }
        while (take(&place, "T _,")) {
        }
    }
    return take_clock(&place, dated, time);
}
