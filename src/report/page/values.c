#include "report/page/values.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/base64.h"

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
    char *text = malloc(ub_base64_length(count) + 1);
    if (text != NULL) {
        ub_base64_encode(bytes, count, text);
    }
    return string_from(text, (4 * count + 2) / 3); /* browsers need no padding */
}

void ub_page_append(json_t **list, json_t *item) {
    if (json_array_append_new(*list, item) != 0) {
        json_decref(*list);
        *list = NULL;
    }
}
