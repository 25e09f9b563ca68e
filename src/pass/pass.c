#include "pass/pass.h"

#include <string.h>

#include "base/linalg.h"
#include "pass/scatter.h"

/* A worker's sets of n rows. */
enum { SOURCES, SCORES, SLOPES, POWERS, ROOM };

struct ub_pass {
    ub_pass_plan plan;
    size_t n, stride, row_sets;
    const ub_row_kernels *kernels;
    const ub_pass_request *request; /* of the pass under way */
    ub_sum_tree *tree;
    ub_scatter scatter;
    double *totals;
    float *unmixing;
    float *rows;   /* per worker: row_sets x n x stride */
    float *coarse; /* per worker: 2 x n x UB_COARSE_ROOM */
};

/* Gives each wanted sum its place in `memory`, and returns the doubles that they take. */
static size_t lay_out(size_t n, size_t statistics, unsigned wanted, double *memory,
                      ub_pass_sums *sums) {
    const struct {
        double **place;
        unsigned flag;
        size_t size;
    } parts[] = {{&sums->score_source, UB_SUM_GRADIENT, n * n},
                 {&sums->slope_power, UB_SUM_CURVATURE, n * n},
                 {&sums->weighed, UB_SUM_CURVATURE, n},
                 {&sums->power, UB_SUM_CURVATURE, n},
                 {&sums->score_score, UB_SUM_NOISE, n * n},
                 {&sums->slope_slope, UB_SUM_NOISE, n * n},
                 {&sums->scatter, UB_SUM_SCATTER, n * n},
                 {&sums->co_scatter, UB_SUM_SCATTER, n * n}};
    size_t size = statistics;
    sums->statistics = memory;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        *parts[i].place = memory != NULL && (wanted & parts[i].flag) ? memory + size : NULL;
        size += wanted & parts[i].flag ? parts[i].size : 0;
    }
    return size;
}

ub_pass *ub_pass_create(ub_arena *arena, ub_pass_plan plan) {
    ub_pass *pass = UB_NEW(arena, 1, ub_pass);
    if (pass == NULL) {
        return NULL;
    }
    const ub_timeline *timeline = plan.provider.timeline;
    const size_t n = plan.provider.rows;
    const size_t workers = ub_pool_size(plan.pool);
    const size_t size =
        lay_out(n, plan.statistics, plan.unmixes ? ~0U : 0, NULL, &(ub_pass_sums){0});
    *pass = (ub_pass){.plan = plan, .n = n, .kernels = ub_row_kernels_for(ub_best_isa())};
    /* An odd number of cache lines keeps the rows in different cache sets. */
    pass->stride =
        ((plan.warmup + ub_divide_up(timeline->steps, timeline->blocks) + 1) | 1U) * UB_LANES;
    pass->row_sets = plan.provider.computes ? ROOM + 1 : plan.unmixes ? ROOM : 0;
    pass->tree = ub_sum_tree_create(arena, plan.pool, timeline->blocks, size);
    pass->totals = UB_NEW(arena, size, double);
    if (pass->row_sets > 0) {
        pass->rows = UB_UNSET(arena, workers * pass->row_sets * n * pass->stride, float);
        pass->coarse = UB_UNSET(arena, workers * 2 * n * UB_COARSE_ROOM, float);
        pass->unmixing = UB_NEW(arena, n * n, float);
        pass->scatter = ub_scatter_create(arena, timeline, n);
    }
    return pass;
}

static float *row_set(const ub_pass *pass, size_t worker, size_t set) {
    if (set >= pass->row_sets) {
        return NULL;
    }
    return pass->rows + (worker * pass->row_sets + set) * pass->n * pass->stride +
           pass->plan.warmup * UB_LANES;
}

/* Sets `product` (n x n, zeroed) to that of two sets of rows. */
static void multiply(const ub_pass *pass, size_t worker, const float *a, const float *b,
                     size_t width, double *product) {
    const size_t n = pass->n;
    const ub_rows left = {a, (ptrdiff_t)pass->stride, n};
    if (a != b) {
        pass->kernels->coarse_cross(left, (ub_rows){b, left.stride, n}, width,
                                    pass->coarse + worker * 2 * n * UB_COARSE_ROOM, product);
    } else {
        pass->kernels->gram(left, width, product);
        ub_mirror_lower(n, product);
    }
}

static void multiply_scores(const ub_pass *pass, const ub_pass_block *rows, ub_pass_sums sums) {
    const size_t n = pass->n;
    const ub_block block = rows->block;
    const size_t history = block.warmup * UB_LANES;
    const size_t width = block.steps * UB_LANES;
    const float *sources = rows->sources.first;
    if (sums.scatter != NULL) {
        ub_scatter_add_block(&pass->scatter, rows, &sums);
    } else if (sums.score_source != NULL) {
        multiply(pass, rows->worker, rows->scores - history, sources - history, history + width,
                 sums.score_source);
    }
    if (sums.score_score != NULL) {
        /* A score also depends on the next `warmup` innovations, so a block's last scores lack the
         * part that the next block holds as its history. The others stand in for them. */
        const size_t complete =
            block.steps > block.warmup ? block.steps - block.warmup : block.steps;
        multiply(pass, rows->worker, rows->scores, rows->scores, complete * UB_LANES,
                 sums.score_score);
        ub_scale(n * n, (double)block.steps / (double)complete, sums.score_score);
        multiply(pass, rows->worker, rows->slopes, rows->slopes, width, sums.slope_slope);
    }
    if (sums.power != NULL) {
        for (size_t i = 0; i < n; i++) {
            const ub_rows source = ub_one_row(sources + i * pass->stride);
            pass->kernels->cross(source, source, width, sums.power + i, 0);
            sums.weighed[i] = pass->kernels->sum(rows->powers + i * pass->stride, width);
        }
        multiply(pass, rows->worker, rows->slopes, rows->powers, width, sums.slope_power);
    }
}

static void sum_block(void *context, size_t index, size_t worker, double *memory) {
    const ub_pass *pass = context;
    const ub_pass_request *request = pass->request;
    const ub_provider *provider = &pass->plan.provider;
    ub_pass_sums sums;
    lay_out(pass->n, request->statistics, request->wanted, memory, &sums);
    ub_pass_block rows = {
        .index = index,
        .worker = worker,
        .block = ub_timeline_block(provider->timeline, index, pass->plan.warmup),
        .scores = request->wanted & UB_SUM_GRADIENT ? row_set(pass, worker, SCORES) : NULL,
        .slopes = request->wanted & UB_SUM_CURVATURE ? row_set(pass, worker, SLOPES) : NULL,
        .powers = request->wanted & UB_SUM_CURVATURE ? row_set(pass, worker, POWERS) : NULL,
        .stride = pass->stride,
        .statistics = sums.statistics};
    rows.sources = provider->fetch(provider->context, worker, rows.block,
                                   row_set(pass, worker, ROOM), pass->stride);
    if (request->score_block == NULL) {
        pass->kernels->gram(rows.sources, rows.block.steps * UB_LANES, sums.score_source);
        ub_mirror_lower(pass->n, sums.score_source);
        return;
    }
    if (request->unmixing != NULL) {
        float *sources = row_set(pass, worker, SOURCES);
        ub_project_block(rows.sources, rows.block, pass->unmixing, pass->n, sources, pass->stride);
        rows.sources = (ub_rows){sources, (ptrdiff_t)pass->stride, pass->n};
    }
    request->score_block(request->context, &rows);
    multiply_scores(pass, &rows, sums);
}

void ub_square_sources(const ub_pass_block *rows) {
    for (size_t i = 0; rows->powers != NULL && i < rows->sources.count; i++) {
        const float *source = ub_row(rows->sources, i);
        ub_row_kernels_for(ub_best_isa())
            ->product(source, source, rows->block.steps * UB_LANES,
                      rows->powers + i * rows->stride);
    }
}

ub_pass_sums ub_pass_run(ub_pass *pass, const ub_pass_request *request) {
    ub_pass_sums sums;
    const size_t size = lay_out(pass->n, request->statistics, request->wanted, pass->totals, &sums);
    if (request->unmixing != NULL) {
        ub_to_float(pass->n * pass->n, request->unmixing, pass->unmixing);
    }
    pass->request = request;
    ub_parallel_sum(pass->tree, pass->plan.provider.timeline->blocks, size, sum_block, pass,
                    pass->totals);
    if (sums.scatter != NULL) {
        ub_scatter_conclude(&pass->scatter, pass->plan.pool, &sums);
    }
    return sums;
}

const double *ub_pass_products(ub_pass *pass) {
    return ub_pass_run(pass, &(ub_pass_request){.wanted = UB_SUM_GRADIENT}).score_source;
}

double ub_pass_slow_covariance(const ub_pass *pass, size_t i, size_t j) {
    return ub_scatter_slow_covariance(&pass->scatter, i, j);
}
