#include "report/page/values.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

json_t *ub_page_number(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

/* Takes over `text`. */
static json_t *string_from(char *text, size_t length) {
    json_t *string = text != NULL ? json_stringn_nocheck(text, length) : NULL;
    free(text);
    return string;
}

json_t *ub_page_text(const char *text) {
    if (text == NULL) {
        return json_null();
    }
    char *wide = malloc(2 * strlen(text) + 1);
    size_t length = 0;
    for (const uint8_t *byte = (const uint8_t *)text; wide != NULL && *byte != 0; byte++) {
        if (*byte >= 0x80) {
            wide[length++] = (char)(0xC0U | *byte >> 6U);
        }
        wide[length++] = (char)(*byte >= 0x80 ? *byte & 0xBFU : *byte);
    }
    return string_from(wide, length);
}

json_t *ub_page_texts(const char *const *texts, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; texts != NULL && i < count; i++) {
        ub_page_append(&list, ub_page_text(texts[i]));
    }
    return list;
}

json_t *ub_page_bytes(const uint8_t *bytes, size_t count) {
    static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    char *text = malloc(count / 3 * 4 + 4);
    for (size_t i = 0, at = 0; text != NULL && i < count; i += 3, at += 4) {
        const uint32_t bits = (uint32_t)bytes[i] << 16U |
                              (i + 1 < count ? bytes[i + 1] : 0U) << 8U |
                              (i + 2 < count ? bytes[i + 2] : 0U);
        text[at] = DIGITS[bits >> 18U];
        text[at + 1] = DIGITS[bits >> 12U & 63U];
        text[at + 2] = DIGITS[bits >> 6U & 63U];
        text[at + 3] = DIGITS[bits & 63U];
    }
    return string_from(text, (4 * count + 2) / 3); /* browsers need no padding */
}

void ub_page_append(json_t **list, json_t *item) {
    if (json_array_append_new(*list, item) != 0) {
        json_decref(*list);
        *list = NULL;
    }
}
