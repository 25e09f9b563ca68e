/* The cost of one pass of the independent model on one thread, beside that of its two matrix
 * products at the rate that BLAS reaches on large square matrices. */
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "base/linalg.h"
#include "base/random.h"
#include "chain/chain.h"
#include "chain/priors.h"
#include "unmix/optimiser.h"

enum { VALUES = 1 << 22, ROUNDS = 5 };

typedef struct {
    const char *name;
    size_t states, order;
    bool memoryless, shared_filter;
} shape;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Multiply-adds a second. */
static double product_rate(ub_arena *arena) {
    const size_t n = 1024;
    float *matrices = UB_NEW(arena, 2 * n * n, float);
    double least = INFINITY;
    for (size_t round = 0; matrices != NULL && round < ROUNDS; round++) {
        const double start = now();
        ub_sgemm(UB_NN, n, n, n, 1, matrices, n, matrices, n, 0, matrices + n * n, n);
        least = fmin(least, now() - start);
    }
    return (double)(n * n * n) / least;
}

static ub_group make_group(ub_arena *arena, shape form) {
    ub_group group = ub_group_create(arena, 1, false);
    if (!arena->failed) {
        ub_source_set_order(arena, group.source, form.order);
        group = ub_group_with_states(arena, &group, form.states);
    }
    if (arena->failed) {
        return group;
    }
    group.memoryless = form.memoryless;
    group.source->shared_filter = form.shared_filter;
    group.source->dither = UB_DITHER;
    for (size_t k = 0; k < form.states; k++) {
        group.source->variances[k] = 0.3 * (double)(k + 1);
        group.chain.initial[k] = 1 / (double)form.states;
    }
    ub_make_sticky(&group.chain, NULL, form.memoryless ? 0 : 0.9);
    return group;
}

/* Nanoseconds per source and sample, or NaN. */
static double time_pass(ub_job *job, const double *values, size_t n, shape form) {
    ub_arena arena = {0};
    ub_signal signal = {0};
    ub_optimiser optimiser;
    double *identity = UB_NEW(&arena, n * n, double);
    const double *mean = UB_NEW(&arena, n, double);
    ub_group *groups = UB_NEW(&arena, n, ub_group);
    for (size_t i = 0; !arena.failed && i < n; i++) {
        identity[i * n + i] = 1;
        groups[i] = make_group(&arena, form);
    }
    const unbraid_data data = {.values = values, .samples = VALUES / ub_max(n, 1), .channels = n};
    const ub_score_plan plan = {.group = groups, .groups = n, .unmixing = identity};
    double least = NAN;
    const ub_packing packing = {.mean = mean, .matrix = identity, .rows = n, .whole = true};
    if (!arena.failed && ub_signal_pack(job, &data, &packing, &signal) == UNBRAID_OK &&
        ub_optimiser_begin_groups(&optimiser, &arena, &signal, plan, NULL) == UNBRAID_OK) {
        for (size_t round = 0; round < ROUNDS; round++) {
            const double start = now();
            ub_lbfgs_evaluate(&optimiser.lbfgs);
            least = fmin(least, now() - start);
        }
    }
    ub_signal_free(&signal);
    ub_release(&arena);
    return 1e9 * least / VALUES;
}

int main(void) {
    static const shape shapes[] = {{"mixture of 4", 4, 0, true, true},
                                   {"chain of 3 states", 3, 0, false, true},
                                   {"3 states, one filter of order 4", 3, 4, false, true},
                                   {"4 states, a filter of order 8 each", 4, 8, false, false},
                                   {"8 states, a filter of order 16 each", 8, 16, false, false}};
    static const size_t sizes[] = {2, 8, 32, 64, 256};
    enum { SIZES = sizeof sizes / sizeof *sizes };
    ub_arena arena = {0};
    ub_job job;
    double *values = UB_NEW(&arena, VALUES, double);
    if (values == NULL || ub_job_begin(&job, NULL, NULL) != UNBRAID_OK) {
        return 1;
    }
    ub_random random = ub_random_stream(0, 0);
    for (size_t i = 0; i < VALUES; i++) {
        values[i] = ub_gaussian(&random);
    }
    const double rate = product_rate(&arena);
    printf("| ns per source and sample | 2 sources | 8 | 32 | 64 | 256 "
           "|\n|---|---|---|---|---|---|\n");
    printf("| its two products at %.0f GFLOP/s |", 2e-9 * rate);
    for (size_t i = 0; i < SIZES; i++) {
        printf(" %.2f |", 2e9 * (double)sizes[i] / rate);
    }
    for (size_t row = 0; row < sizeof shapes / sizeof *shapes; row++) {
        printf("\n| %s |", shapes[row].name);
        for (size_t i = 0; i < SIZES; i++) {
            printf(" %.1f |", time_pass(&job, values, sizes[i], shapes[row]));
        }
    }
    printf("\n");
    ub_job_end(&job);
    ub_release(&arena);
    return 0;
}
