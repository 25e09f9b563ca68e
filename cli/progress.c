#include "progress.h"

#include <stdio.h>

#include "platform/files.h"
#include "platform/program.h"
#include "process.h"

/* Work that ends at once shows no bar. */
#define FIRST_DRAW_SECONDS 0.2
#define REDRAW_SECONDS 0.1

enum { CELLS = 24, LINE_BYTES = 160 };

progress_bar progress_begin(bool wanted) {
    return (progress_bar){.enabled = wanted && ub_os_is_terminal(UB_STDERR),
                          .next_draw = seconds_now() + FIRST_DRAW_SECONDS};
}

/* A line that wrapped could not be drawn over. */
static int usable_columns(void) {
    const int columns = ub_os_terminal_columns(UB_STDERR);
    return columns > 0 ? columns - 1 : 79;
}

bool progress_show(const unbraid_progress *progress, void *bar) {
    progress_bar *self = bar;
    if (!self->enabled || seconds_now() < self->next_draw) {
        return true;
    }
    self->next_draw = seconds_now() + REDRAW_SECONDS;
    self->visible = true;
    char cells[CELLS + 1] = "";
    for (int i = 0; i < CELLS; i++) {
        cells[i] = i + 1 <= progress->fraction * CELLS ? '#' : '.';
    }
    char detail[40] = "";
    if (progress->iteration > 0) {
        snprintf(detail, sizeof detail, ", iteration %zu", progress->iteration);
    }
    char line[LINE_BYTES];
    snprintf(line, sizeof line, "[%s] %3.0f%% %s%s", cells, 100 * progress->fraction,
             progress->stage, interrupted() ? " (Ctrl-C again quits)" : detail);
    fprintf(stderr, "\r%.*s\033[K", usable_columns(), line);
    return true;
}

void progress_clear(progress_bar *bar) {
    if (bar->visible) {
        fputs("\r\033[K", stderr);
        bar->visible = false;
    }
}
