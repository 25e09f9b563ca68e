/* Windows converts between UTF-16 and numbered code pages, so every text passes through UTF-16. */
#include "platform/recode.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "platform/windows/wide.h"

/* Windows has numbers for these, and no conversions. The big-endian form is one higher. */
enum { UTF16 = 1200, UTF32 = 12000, BYTE_ORDER_MARK = 0xFEFF };

/* 0 if unknown. Names are compared without their punctuation, or a suffix like //TRANSLIT. */
static UINT code_page(const char *name) {
    static const struct {
        const char *name;
        UINT page;
    } NAMED[] =
        {
            {"UTF8", CP_UTF8},  {"UTF16", UTF16},   {"UTF16LE", UTF16},     {"UTF16BE", UTF16 + 1},
            {"UTF32", UTF32},   {"UTF32LE", UTF32}, {"UTF32BE", UTF32 + 1}, {"ASCII", 20127},
            {"USASCII", 20127}, {"LATIN1", 28591},  {"LATIN2", 28592},      {"LATIN9", 28605},
            {"SHIFTJIS", 932},  {"SJIS", 932},      {"EUCJP", 20932},       {"GBK", 936},
            {"GB2312", 936},    {"GB18030", 54936}, {"BIG5", 950},          {"EUCKR", 949},
            {"KOI8R", 20866},   {"KOI8U", 21866},   {"MACINTOSH", 10000},
        },
      NUMBERED[] = {{"WINDOWS", 0}, {"CP", 0}, {"IBM", 0}, {"ISO8859", 28590}};
    char bare[32] = "";
    for (size_t length = 0; *name != '\0' && *name != '/' && length + 1 < sizeof bare; name++) {
        if (isalnum((unsigned char)*name)) {
            bare[length++] = (char)toupper((unsigned char)*name);
        }
    }
    for (size_t i = 0; i < sizeof NAMED / sizeof *NAMED; i++) {
        if (strcmp(bare, NAMED[i].name) == 0) {
            return NAMED[i].page;
        }
    }
    for (size_t i = 0; i < sizeof NUMBERED / sizeof *NUMBERED; i++) {
        const size_t length = strlen(NUMBERED[i].name);
        if (strncmp(bare, NUMBERED[i].name, length) == 0) {
            const UINT page = NUMBERED[i].page + (UINT)strtoul(bare + length, NULL, 10);
            return IsValidCodePage(page) ? page : 0;
        }
    }
    return 0;
}

/* The bytes in a unit of UTF-16 or UTF-32; else 0. */
static size_t unit_bytes(UINT page) {
    return page / 2 == UTF16 / 2 ? 2 : page / 2 == UTF32 / 2 ? 4 : 0;
}

static uint32_t unit_at(const char *place, size_t width, bool big_endian) {
    uint32_t unit = 0;
    for (size_t i = 0; i < width; i++) {
        unit = unit << 8U | (unsigned char)place[big_endian ? i : width - 1 - i];
    }
    return unit;
}

/* Returns the number of UTF-16 units, which is at most `size`. */
static size_t decode(const char *name, UINT page, const char *text, size_t size, wchar_t *wide) {
    const size_t width = unit_bytes(page);
    if (width == 0) {
        return (size_t)MultiByteToWideChar(page, 0, text, (int)size, wide, (int)size);
    }
    bool big_endian = page % 2;
    size_t at = 0, count = 0;
    if (size >= width && isdigit((unsigned char)name[strlen(name) - 1])) { /* neither LE nor BE */
        big_endian = unit_at(text, width, true) == BYTE_ORDER_MARK;
        at = unit_at(text, width, big_endian) == BYTE_ORDER_MARK ? width : 0;
    }
    for (; at + width <= size; at += width) {
        const uint32_t unit = unit_at(text + at, width, big_endian);
        if (unit <= 0xFFFF) {
            wide[count++] = (wchar_t)unit;
        } else if (unit <= 0x10FFFF) {
            wide[count++] = (wchar_t)(0xD800 + ((unit - 0x10000) >> 10U));
            wide[count++] = (wchar_t)(0xDC00 + (unit & 0x3FFU));
        }
    }
    return count;
}

size_t ub_os_recode(const char *from, const char *to, const char *text, size_t size, char *out) {
    const UINT source = code_page(from), target = code_page(to);
    const bool known = source != 0 && target != 0 && (target == UTF16 || unit_bytes(target) == 0);
    wchar_t *wide = known && size <= INT_MAX ? malloc((size + 1) * sizeof *wide) : NULL;
    if (wide == NULL) {
        return SIZE_MAX;
    }
    const size_t count = decode(from, source, text, size, wide);
    size_t filled = count * sizeof *wide;
    if (target == UTF16) {
        memcpy(out, wide, filled);
    } else {
        filled = (size_t)WideCharToMultiByte(target, 0, wide, (int)count, out,
                                             (int)min(4 * size, INT_MAX), NULL, NULL);
    }
    free(wide);
    return filled > 0 || count == 0 ? filled : SIZE_MAX;
}
