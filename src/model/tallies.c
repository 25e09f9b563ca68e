#include "model/tallies.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/memory.h"

/* A task's product is added to the total while others wait, so it covers several blocks. Progress
 * is reported after each round of tasks. */
enum { BLOCK = 256, TASK = 8 * BLOCK, ROUND_TASKS_PER_THREAD = 8 };

/* Each worker has a whole product, so with thousands of sources fewer work: in 2 GB. */
enum { MOST_SCRATCH = 1 << 28 };

typedef struct {
    const unbraid_data *truth, *estimates;
    size_t both;
    const double *centre;
    size_t first;    /* the round's first task */
    size_t size;     /* of a sum: both + 1 for the values and their count, or both x both */
    double *total;   /* size */
    double *scratch; /* per worker: a block as it is read, the same packed, and a sum */
    size_t room;     /* of each worker's scratch */
    ub_pool *pool;
} pass;

static double *sum_of(const pass *self, size_t worker) {
    return self->scratch + worker * self->room + 2 * self->both * BLOCK;
}

/* False if a value is not finite: only then does one more in its exponent carry into the sign's
 * place. Unlike isfinite, that takes no branch. */
static bool subtract(size_t count, const double *values, const double *centre, double *row) {
    uint64_t carries = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = 0;
        memcpy(&bits, &values[i], sizeof bits);
        carries |= (bits & 0x7FF0000000000000U) + 0x0010000000000000U;
        row[i] = values[i] - centre[i];
    }
    return carries >> 63U == 0;
}

/* Packs a block's whole samples as rows of both sides, less the centre. Returns their count. */
static size_t read_block(const pass *self, size_t first, size_t worker, const double **packed) {
    const size_t n = self->truth->channels, others = self->estimates->channels;
    const size_t count = ub_min(BLOCK, self->truth->samples - first);
    double *truth = self->scratch + worker * self->room;
    double *estimates = truth + BLOCK * n, *rows = truth + BLOCK * self->both;
    ub_data_read(self->truth, first, count, truth);
    ub_data_read(self->estimates, first, count, estimates);
    size_t kept = 0;
    for (size_t t = 0; t < count; t++) {
        double *row = rows + kept * self->both;
        kept += subtract(n, truth + t * n, self->centre, row) &&
                subtract(others, estimates + t * others, self->centre + n, row + n);
    }
    *packed = rows;
    return kept;
}

static void sum_task(void *context, size_t index, size_t worker, bool products) {
    const pass *self = context;
    const size_t start = (self->first + index) * TASK;
    double *sum = sum_of(self, worker);
    memset(sum, 0, self->size * sizeof *sum);
    for (size_t first = start; first < ub_min(start + TASK, self->truth->samples); first += BLOCK) {
        const double *rows = NULL;
        const size_t count = read_block(self, first, worker, &rows);
        if (products) {
            ub_dsyrk_columns(self->both, count, rows, 1, sum);
        }
        for (size_t t = 0; t < count && !products; t++) {
            ub_add_scaled(self->both, 1, rows + t * self->both, sum);
            sum[self->both]++;
        }
    }
}

static void sum_values(void *context, size_t index, size_t worker) {
    sum_task(context, index, worker, false);
}

static void sum_products(void *context, size_t index, size_t worker) {
    sum_task(context, index, worker, true);
}

static void add_to_total(void *context, size_t index, size_t worker) {
    (void)index;
    const pass *self = context;
    ub_add_scaled(self->size, 1, sum_of(self, worker), self->total);
}

/* The pass takes the progress from `from` to `to`. */
static unbraid_status run(pass *self, ub_job *job, ub_task task, double from, double to) {
    const size_t tasks = ub_divide_up(self->truth->samples, TASK);
    const size_t round = ROUND_TASKS_PER_THREAD * ub_pool_size(self->pool);
    for (self->first = 0; self->first < tasks; self->first += round) {
        const double done = (double)self->first / (double)tasks;
        UB_TRY(ub_job_checkpoint(job, "scoring", from + done * (to - from)));
        ub_parallel_ordered(self->pool, ub_min(round, tasks - self->first), task, add_to_total,
                            self);
    }
    return UNBRAID_OK;
}

static unbraid_status tally_moments(pass *self, ub_job *job, double *sum, double *centre,
                                    double *moments) {
    const size_t both = self->both;
    memset(centre, 0, both * sizeof *centre);
    self->size = both + 1;
    self->total = sum;
    UB_TRY(run(self, job, sum_values, 0, 0.2));
    const double used = sum[both];
    if (used <= (double)self->truth->channels) {
        return UB_FAIL(job->error, UNBRAID_BAD_DATA,
                       "%.0f samples without missing values are too few to score", used);
    }
    ub_add_scaled(both, 1 / used, sum, centre);
    self->size = both * both;
    self->total = memset(moments, 0, self->size * sizeof *moments);
    UB_TRY(run(self, job, sum_products, 0.2, 0.9));
    ub_mirror_lower(both, moments);
    for (size_t i = 0; i < both; i++) {
        if (!isfinite(moments[i * both + i])) {
            return UB_FAIL(job->error, UNBRAID_BAD_DATA, "the sources are too large to square");
        }
    }
    return UNBRAID_OK;
}

unbraid_status ub_tally_moments(ub_job *job, const unbraid_data *truth,
                                const unbraid_data *estimates, double *centre, double *moments) {
    const size_t both = truth->channels + estimates->channels;
    /* Rounded up to whole cache lines, with one to spare for the count. */
    const size_t room = ub_divide_up(both * (2 * BLOCK + both), 8) * 8 + 8;
    const size_t workers = ub_min(ub_pool_size(job->pool), ub_max(MOST_SCRATCH / room, 1));
    ub_arena arena = {0};
    pass self = {truth, estimates, both, centre, .room = room};
    self.pool = ub_pool_create(workers);
    self.scratch = UB_NEW(&arena, workers * room, double);
    double *sum = UB_NEW(&arena, both + 1, double);
    const unbraid_status status = arena.failed || self.pool == NULL
                                      ? UB_NO_MEMORY(job->error)
                                      : tally_moments(&self, job, sum, centre, moments);
    ub_pool_destroy(self.pool);
    ub_release(&arena);
    return status;
}

/* Each thread has a group of sources, which fills whole cache lines of a sample's states. */
enum { LINE = 32, LABELS = UNBRAID_MAX_STATES };

typedef struct {
    const unbraid_separation *truth, *result;
    const int *estimate_of;
    double *together;
    size_t group;                              /* sources in each */
    size_t wrong[UNBRAID_MAX_CHANNELS / LINE]; /* 1 + a sample with too high a state, or 0 */
} census;

static int state_of(const unbraid_separation *side, size_t t, size_t source) {
    return side->states[t * side->chains + (side->chains == 1 ? 0 : source)];
}

static void count_group(void *context, size_t group, size_t worker) {
    (void)worker;
    census *self = context;
    const unbraid_separation true_side = *self->truth, result = *self->result;
    const size_t n = true_side.sources.channels, end = ub_min((group + 1) * self->group, n);
    for (size_t t = 0; t < true_side.sources.samples; t++) {
        for (size_t i = group * self->group; i < end; i++) {
            const int estimate = self->estimate_of[i];
            const int truth = state_of(&true_side, t, i);
            const int guess = estimate < 0 ? -1 : state_of(&result, t, (size_t)estimate);
            if (truth >= LABELS || guess >= LABELS) {
                self->wrong[group] = t + 1;
                return;
            }
            if (truth >= 0 && guess >= 0) {
                self->together[(truth * LABELS + guess) * n + i]++;
            }
        }
    }
}

unbraid_status ub_tally_states(ub_job *job, const unbraid_separation *truth,
                               const unbraid_separation *result, const int *estimate_of,
                               double *together) {
    const size_t n = truth->sources.channels;
    census self = {truth, result, estimate_of,
                   .group = LINE * ub_divide_up(n, LINE * ub_pool_size(job->pool))};
    self.together = together;
    const size_t groups = ub_divide_up(n, self.group);
    ub_parallel(job->pool, groups, count_group, &self);
    size_t first = SIZE_MAX;
    for (size_t group = 0; group < groups; group++) {
        first = ub_min(first, self.wrong[group] - 1);
    }
    return first == SIZE_MAX ? UNBRAID_OK
                             : UB_FAIL(job->error, UNBRAID_BAD_DATA,
                                       "sample %zu has a state above %d", first, LABELS - 1);
}
