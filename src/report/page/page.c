#include "report/page/page.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    char *bytes; /* NULL once memory has run out */
    size_t length, room;
} text;

static void append(text *page, const char *bytes, size_t count) {
    if (page->bytes != NULL && page->length + count > page->room) {
        page->room = 2 * (page->length + count);
        char *larger = realloc(page->bytes, page->room);
        if (larger == NULL) {
            free(page->bytes);
        }
        page->bytes = larger;
    }
    if (page->bytes != NULL) {
        memcpy(page->bytes + page->length, bytes, count);
        page->length += count;
    }
}

/* Without "<", no text can end the script element that holds the JSON. */
static int append_json(const char *json, size_t count, void *page) {
    for (const char *bracket = NULL; (bracket = memchr(json, '<', count)) != NULL;) {
        append(page, json, (size_t)(bracket - json));
        append(page, "\\u003c", 6);
        count -= (size_t)(bracket + 1 - json);
        json = bracket + 1;
    }
    append(page, json, count);
    return 0;
}

char *ub_page_assemble(const ub_study *study, json_t *sources, const char *tail) {
    enum { FIRST_ROOM = 1 << 20 };
    json_t *findings = json_pack("{sososo}", "overview", ub_page_overview(study), "sources",
                                 sources, "stack", ub_page_stack(study));
    text page = {.bytes = malloc(FIRST_ROOM), .room = FIRST_ROOM};
    append(&page, ub_page_head, strlen(ub_page_head));
    const int failed = json_dump_callback(
        findings, append_json, &page, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(10));
    append(&page, tail, strlen(tail) + 1);
    json_decref(findings);
    if (failed) {
        free(page.bytes);
        return NULL;
    }
    return page.bytes;
}

char *ub_page_write(ub_study *study) {
    return ub_page_assemble(study, ub_page_sources(study), ub_page_tail);
}
