/* The Hungarian method by shortest augmenting paths, on the matrix padded to a square. */
#include "model/assign.h"

#include <math.h>

#include "base/memory.h"

typedef struct {
    double price;
    double distance;
    size_t row;      /* its owner, or the side of the square if it is free */
    size_t previous; /* the column before it on the shortest path */
    bool reached;
} column;

typedef struct {
    size_t rows;
    size_t columns;
    size_t side;
    const double *gains;
    double *row_prices;
    column *column; /* side + 1: the last holds the row that is being placed */
} problem;

/* Reaches on from column `from`, moves the prices, and returns the nearest column not reached. */
static size_t extend(problem *self, size_t from) {
    const size_t row = self->column[from].row;
    size_t nearest = 0;
    double shortest = INFINITY;
    self->column[from].reached = true;
    for (size_t j = 0; j < self->side; j++) {
        column *to = &self->column[j];
        if (to->reached) {
            continue;
        }
        const bool real = row < self->rows && j < self->columns;
        const double gain = real ? self->gains[row * self->columns + j] : 0;
        const double distance = -gain - self->row_prices[row] - to->price;
        if (distance < to->distance) {
            to->distance = distance;
            to->previous = from;
        }
        if (to->distance < shortest) {
            shortest = to->distance;
            nearest = j;
        }
    }
    for (size_t j = 0; j <= self->side; j++) {
        if (self->column[j].reached) {
            self->row_prices[self->column[j].row] += shortest;
            self->column[j].price -= shortest;
        } else {
            self->column[j].distance -= shortest;
        }
    }
    return nearest;
}

static void place(problem *self, size_t row) {
    for (size_t j = 0; j <= self->side; j++) {
        self->column[j].distance = INFINITY;
        self->column[j].reached = false;
    }
    size_t at = self->side;
    self->column[at].row = row;
    do {
        at = extend(self, at);
    } while (self->column[at].row != self->side);
    for (; at != self->side; at = self->column[at].previous) {
        self->column[at].row = self->column[self->column[at].previous].row;
    }
}

unbraid_status ub_assign(size_t rows, size_t columns, const double *gains, int *column_of,
                         unbraid_error *error) {
    const size_t side = ub_max(rows, columns);
    ub_arena arena = {0};
    problem self = {
        rows, columns, side, gains, UB_NEW(&arena, side, double), UB_NEW(&arena, side + 1, column)};
    if (arena.failed) {
        ub_release(&arena);
        return UB_NO_MEMORY(error);
    }
    for (size_t j = 0; j < side; j++) {
        self.column[j].row = side;
    }
    for (size_t row = 0; row < rows; row++) {
        place(&self, row);
    }
    for (size_t j = 0; j < side; j++) {
        if (self.column[j].row < rows) {
            column_of[self.column[j].row] = j < columns ? (int)j : -1;
        }
    }
    ub_release(&arena);
    return UNBRAID_OK;
}
