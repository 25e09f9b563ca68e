/* A study as a web page: its findings as JSON, amid the styles and script of assets/. */
#ifndef UB_PAGE_H
#define UB_PAGE_H

#include "report/page/values.h"
#include "report/study.h"

/* These give NULL when out of memory. */
char *ub_page_write(ub_study *study);
json_t *ub_page_overview(const ub_study *study);
json_t *ub_page_sources(ub_study *study);

/* The page before and after the JSON; made by the build. */
extern const char ub_page_head[], ub_page_tail[];

#endif
