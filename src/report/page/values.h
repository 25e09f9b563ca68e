/* The JSON that the page's script reads. Each function gives NULL when memory runs out, and so does
 * json_pack when handed one, so only the whole needs checking. */
#ifndef UB_PAGE_VALUES_H
#define UB_PAGE_VALUES_H

#include <jansson.h>
#include <stdint.h>

/* null unless finite. */
json_t *ub_page_number(double value);

/* One character for each byte, since a file's name need not be UTF-8; null for NULL. */
json_t *ub_page_text(const char *text);
json_t *ub_page_texts(const char *const *texts, size_t count);

/* Base64. */
json_t *ub_page_bytes(const uint8_t *bytes, size_t count);

/* Takes over `item`. On failure, frees the list and sets it to NULL. */
void ub_page_append(json_t **list, json_t *item);

#endif
