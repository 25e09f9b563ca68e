#include "model/filtered.h"

#include <math.h>
#include <string.h>

#include "base/data.h"
#include "base/linalg.h"

/* A pair of blocks stays in the L1 cache over all lags. */
enum { BLOCK = 2048 };

typedef struct {
    const ub_filtered *problem;
    size_t n, both;
    double *rows;     /* BLOCK x both, as read */
    double *series;   /* both x (taps + BLOCK): the end of the last block, then this one */
    double *products; /* n x both x taps: the sum of source(t - lag) other(t) */
} correlator;

static void read_block(const correlator *self, size_t first, size_t count) {
    const ub_filtered *problem = self->problem;
    const size_t stride = problem->taps + BLOCK;
    const size_t estimates = self->both - self->n;
    double *results = self->rows + BLOCK * self->n;
    ub_data_read(problem->truth, first, count, self->rows);
    ub_data_read(problem->result, first, count, results);
    for (size_t i = 0; i < self->both; i++) {
        memmove(self->series + i * stride, self->series + i * stride + BLOCK,
                problem->taps * sizeof(double));
    }
    for (size_t t = 0; t < count; t++) {
        double *column = self->series + problem->taps + t;
        bool whole = true;
        for (size_t i = 0; i < self->both; i++) {
            column[i * stride] =
                (i < self->n ? self->rows[t * self->n + i] : results[t * estimates + i - self->n]) -
                problem->centre[i];
            whole &= isfinite(column[i * stride]) != 0;
        }
        for (size_t i = 0; !whole && i < self->both; i++) {
            column[i * stride] = 0;
        }
    }
}

static void correlate(const correlator *self) {
    const size_t taps = self->problem->taps;
    const size_t samples = self->problem->truth->samples;
    for (size_t first = 0; first < samples; first += BLOCK) {
        const size_t count = ub_min(BLOCK, samples - first);
        read_block(self, first, count);
        for (size_t pair = 0; pair < self->n * self->both; pair++) {
            const double *source = self->series + pair / self->both * (taps + BLOCK) + taps;
            const double *other = self->series + pair % self->both * (taps + BLOCK) + taps;
            for (size_t lag = 0; lag < taps; lag++) {
                self->products[pair * taps + lag] += ub_dot(count, source - lag, other);
            }
        }
    }
}

/* Projects the estimates on `count` sources from `first` on, at all lags. */
static bool project(const correlator *self, size_t first, size_t count, double *gram,
                    double *explained) {
    const size_t taps = self->problem->taps;
    const size_t size = count * taps;
    for (size_t row = 0; row < size; row++) {
        const size_t i = first + row / taps;
        for (size_t column = 0; column < size; column++) {
            const size_t k = first + column / taps;
            gram[row * size + column] =
                row % taps >= column % taps
                    ? self->products[(i * self->both + k) * taps + row % taps - column % taps]
                    : self->products[(k * self->both + i) * taps + column % taps - row % taps];
        }
        gram[row * size + row] *= 1 + 1e-11; /* a source may have an empty band */
    }
    if (!ub_cholesky(size, gram)) {
        return false;
    }
    double *cross = gram + size * size;
    double *filter = cross + size;
    for (size_t j = self->n; j < self->both; j++) {
        for (size_t row = 0; row < size; row++) {
            filter[row] = cross[row] =
                self->products[((first + row / taps) * self->both + j) * taps + row % taps];
        }
        ub_cholesky_solve(size, gram, 1, filter);
        explained[j - self->n] = ub_dot(size, cross, filter);
    }
    return true;
}

unbraid_status ub_project_filtered(ub_arena *arena, ub_filtered *problem, unbraid_error *error) {
    const size_t n = problem->truth->channels;
    const size_t estimates = problem->result->channels;
    if (problem->taps > UB_MOST_FILTER_UNKNOWNS / n) {
        return UB_FAIL(error, UNBRAID_TOO_LARGE, "%zu sources can be scored with up to %zu taps", n,
                       UB_MOST_FILTER_UNKNOWNS / n);
    }
    const size_t size = n * problem->taps;
    const size_t both = n + estimates;
    const correlator self = {problem,
                             n,
                             both,
                             UB_NEW(arena, BLOCK * both, double),
                             UB_NEW(arena, both * (problem->taps + BLOCK), double),
                             UB_NEW(arena, both * size, double)};
    double *gram = UB_NEW(arena, size * (size + 2), double);
    problem->by_one = UB_NEW(arena, n * estimates, double);
    problem->by_all = UB_NEW(arena, estimates, double);
    if (arena->failed) {
        return UB_NO_MEMORY(error);
    }
    correlate(&self);
    bool solved = project(&self, 0, n, gram, problem->by_all);
    for (size_t i = 0; solved && i < n; i++) {
        solved = project(&self, i, 1, gram, problem->by_one + i * estimates);
    }
    return solved ? UNBRAID_OK
                  : UB_FAIL(error, UNBRAID_BAD_DATA,
                            "a true source is constant, or a filtered mixture of the others");
}
