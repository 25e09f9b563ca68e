/* A study as a web page: its findings as JSON, amid the styles and script of assets/. */
#ifndef UB_PAGE_H
#define UB_PAGE_H

#include "report/page/values.h"
#include "report/study.h"

/* These give NULL when out of memory. */
char *ub_page_write(ub_study *study);
json_t *ub_page_overview(const ub_study *study);
json_t *ub_page_sources(ub_study *study);
json_t *ub_page_stack(const ub_study *study);

/* The page with this script, whose `sources` it takes over. */
char *ub_page_assemble(const ub_study *study, json_t *sources, const char *tail);

/* The page of a cyclic model, from a study with its first three fields set. */
unbraid_status ub_beats_page_write(ub_job *job, ub_study *study, char **page);

/* The page before and after the JSON; made by the build. */
extern const char ub_page_head[], ub_page_tail[], ub_beats_page_tail[];

#endif
