#include "text/ini.h"

#include <string.h>

#include "text/encoding.h"

bool ub_next_line(ub_bytes *text, ub_bytes *line) {
    if (text->size == 0) {
        return false;
    }
    const char *feed = memchr(text->start, '\n', text->size);
    const size_t length = feed != NULL ? (size_t)(feed - text->start) + 1 : text->size;
    *line = ub_trim((ub_bytes){text->start, length});
    *text = (ub_bytes){text->start + length, text->size - length};
    return true;
}

ub_bytes ub_ini_section(ub_bytes text, const char *heading) {
    for (ub_bytes line; ub_next_line(&text, &line) && !ub_spells(line, heading);) {
    }
    return text;
}

bool ub_next_entry(ub_bytes *section, ub_bytes *key, ub_bytes *value) {
    for (ub_bytes line; ub_next_line(section, &line);) {
        if (line.size > 0 && line.start[0] == '[') {
            return false;
        }
        const char *equals =
            line.size > 0 && line.start[0] != ';' ? memchr(line.start, '=', line.size) : NULL;
        if (equals != NULL) {
            const size_t length = (size_t)(equals - line.start);
            *key = ub_trim((ub_bytes){line.start, length});
            *value = ub_trim((ub_bytes){equals + 1, line.size - length - 1});
            return true;
        }
    }
    return false;
}

ub_bytes ub_ini_value(ub_bytes section, const char *key) {
    for (ub_bytes found, value; ub_next_entry(&section, &found, &value);) {
        if (ub_spells(found, key)) {
            return value;
        }
    }
    return (ub_bytes){"", 0};
}
