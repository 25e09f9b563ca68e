/* Units as headers spell them. */
#include <string.h>
#include <strings.h>

#include "recording/names.h"
#include "tables/table.h"

const char *ub_as_unit(ub_arena *arena, const char *text) {
    static const char UNITS[] = " v a s g m n t c k w hz pa ohm db deg rad rad/s deg/s dps m/s "
                                "m/s2 m/s^2 m/s\u00B2 % \u00B0 \u00B0c degc bpm"
                                " mmhg amp amps ampere watt bar psi rpm ppm lux au a.u. sec secs "
                                "second seconds min minutes h hours volt "
                                "volts counts adc lsb samples unit units wh ";
    static const char *const PREFIXES[] = {"",  "m", "u",      "n",      "k",     "p",
                                           "f", "c", "\u00B5", "\u03BC", "milli", "micro"};
    const size_t length = strlen(text);
    if (length > 1 && ((text[0] == '[' && text[length - 1] == ']') ||
                       (text[0] == '(' && text[length - 1] == ')'))) {
        return ub_print(arena, "%.*s", (int)length - 2, text + 1);
    }
    for (size_t i = 0; i < sizeof PREFIXES / sizeof *PREFIXES && length > 0 && length < 16; i++) {
        const size_t prefix = strlen(PREFIXES[i]);
        if (length > prefix && strncasecmp(text, PREFIXES[i], prefix) == 0 &&
            ub_is_listed(UNITS, text + prefix, length - prefix)) {
            return text;
        }
    }
    return NULL;
}

double ub_time_unit(const char *text) {
    static const struct {
        const char *words;
        double seconds;
    } UNITS[] = {
        {" ms msec msecs millis millisec millisecond milliseconds ", 1e-3},
        {" us \u00B5s \u03BCs usec \u00B5sec micros microsec microsecond microseconds ", 1e-6},
        {" ns nsec nanos nanosec nanosecond nanoseconds ", 1e-9},
        {" s sec secs second seconds ", 1},
        {" min mins minute minutes ", 60},
        {" h hr hrs hour hours ", 3600},
        {" day days ", 86400}};
    for (size_t i = 0; i < sizeof UNITS / sizeof *UNITS; i++) {
        if (ub_has_word(text, UNITS[i].words)) {
            return UNITS[i].seconds;
        }
    }
    return 0;
}
