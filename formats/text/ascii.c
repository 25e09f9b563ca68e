/* iconv's transliteration depends on the locale and the platform, so this has a table. */
#include "text/ascii.h"

#include <string.h>

/* The spelling of the character at `text`, which has `bytes`; or NULL. */
static const char *spelling(const char *text, size_t bytes, char letter[2]) {
    static const char *const SIGNS[][2] = {{"\u00B5", "u"},    {"\u03BC", "u"},   {"\u00B0", "deg"},
                                           {"\u2103", "degC"}, {"\u03A9", "Ohm"}, {"\u2126", "Ohm"},
                                           {"\u00B2", "2"},    {"\u00B3", "3"},   {"\u2082", "2"},
                                           {"\u00DF", "ss"},   {"\u00B7", "."},   {"\u2013", "-"},
                                           {"\u2212", "-"},    {"\u00B1", "+-"}};
    /* U+00C0 to U+00FF, which begin with the byte C3. */
    static const char LETTERS[] =
        "AAAAAAACEEEEIIIIDNOOOOOxOUUUUYTsaaaaaaaceeeeiiiidnooooo/ouuuuyty";
    for (size_t i = 0; i < sizeof SIGNS / sizeof *SIGNS; i++) {
        if (strlen(SIGNS[i][0]) == bytes && memcmp(SIGNS[i][0], text, bytes) == 0) {
            return SIGNS[i][1];
        }
    }
    const bool plain = bytes == 1 && text[0] >= ' ' && text[0] <= '~';
    const bool accented = bytes == 2 && text[0] == '\xC3';
    letter[0] = (char)(accented ? LETTERS[(unsigned char)text[1] & 0x3FU] : text[0]);
    return plain || accented ? letter : NULL;
}

const char *ub_to_ascii(ub_arena *arena, const char *text, bool *whole) {
    char *ascii = UB_NEW(arena, 2 * strlen(text) + 1, char);
    *whole = true;
    for (size_t length = 0; ascii != NULL && *text != '\0';) {
        size_t bytes = 1;
        while (((unsigned char)text[bytes] & 0xC0U) == 0x80) {
            bytes++;
        }
        char letter[2] = "";
        const char *spelt = spelling(text, bytes, letter);
        *whole &= spelt != NULL;
        for (spelt = spelt != NULL ? spelt : "?"; *spelt != '\0'; spelt++) {
            ascii[length++] = *spelt;
        }
        text += bytes;
    }
    return ascii != NULL ? ascii : "";
}
