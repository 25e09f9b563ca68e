#include "convolutive/clusters.h"

#include <math.h>

#include "base/random.h"
#include "convolutive/align.h"

typedef struct ub_cluster_scratch {
    const ub_complex *list[UB_MAX_ROWS];
    ub_real *values, *distances;
    ub_complex *matrices;
} scratch;

static const ub_real UNSCALED = {{1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1}};

static const ub_cluster_kernels *kernels(void) {
    return ub_cluster_kernels_for(ub_best_isa());
}

/* With the values of `count` sources from `first` on. */
static ub_cluster_group load_group(const ub_clusters *self, const ub_spectra *x, size_t group,
                                   size_t first, size_t count, size_t worker) {
    scratch *own = self->scratch + worker;
    ub_list_series(x, group, 0, 1, own->list);
    for (size_t j = 0; j < count; j++) {
        ub_plane_load(&self->priors, first + j, group, own->values + j * x->grid.frames);
    }
    return (ub_cluster_group){.x = {own->list, x->rows, x->grid.frames},
                              .sources = count,
                              .shapes = ub_bank_row(self->shapes, group, first * x->rows),
                              .values = own->values,
                              .distances = own->distances,
                              .scratch = own->matrices};
}

/* Tyler's fixed point, with each point weighted by its posterior. */
static void update_shape(const ub_cluster_group *view, size_t source, ub_complex *shape) {
    const ub_complex_kernels *algebra = ub_complex_kernels_for(ub_best_isa());
    const size_t size = view->x.size;
    ub_real *restrict weights = view->values + source * view->x.frames;
    const ub_real *restrict distances = view->distances + source * view->x.frames;
    for (size_t t = 0; t < view->x.frames; t++) {
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            weights[t].lane[lane] /= distances[t].lane[lane];
        }
    }
    algebra->scatter(view->x, weights, shape);
    algebra->cholesky(size, 10 * UB_LOADING, UB_LOADING * UB_LOADING, shape);
    for (size_t lane = 0; lane < UB_LANES; lane++) {
        float bits = 0;
        for (size_t i = 0; i < size; i++) {
            bits += log2f(shape[i * size + i].re[lane]);
        }
        const float scale = exp2f(-bits / (float)size);
        for (size_t i = 0; i < size * size; i++) {
            shape[i].re[lane] *= scale;
            shape[i].im[lane] *= scale;
        }
    }
}

static void step_group(void *context, size_t group, size_t worker) {
    const ub_clusters *self = context;
    const ub_cluster_group view =
        load_group(self, self->mixture, group, 0, self->priors.rows, worker);
    self->steps[group].objective =
        ub_sum_of_bins(self->mixture->grid, group, kernels()->assign(&view));
    for (size_t j = 0; j < view.sources; j++) {
        ub_plane_store(&self->posteriors, j, group, view.values + j * view.x.frames, UNSCALED);
        if (self->learns) {
            update_shape(&view, j, ub_bank_row(self->shapes, group, j * view.x.size));
        }
    }
}

unbraid_status ub_clusters_step(void *clusters, ub_step *step) {
    ub_clusters *self = clusters;
    const ub_grid grid = self->mixture->grid;
    UB_TRY(ub_smooth_planes(self->job, self->smoothing, &self->posteriors, &self->priors));
    ub_parallel(self->job->pool, grid.groups, step_group, self);
    double nats = 0;
    for (size_t group = 0; group < grid.groups; group++) {
        nats += self->steps[group].objective * log(2) / (double)grid.bins;
    }
    /* A change of one standard error is worth half a nat, in a bin's independent frames. */
    *step = (ub_step){.objective = nats / 2,
                      .movement = sqrt(fabs(nats - self->last_nats) * (double)grid.frames)};
    self->last_nats = nats;
    return UNBRAID_OK;
}

unbraid_status ub_clusters_align(ub_clusters *clusters) {
    const ub_bank *shapes = clusters->shapes;
    return ub_align(clusters->job, (ub_alignment){.powers = &clusters->posteriors,
                                                  .companions = shapes->rows,
                                                  .stride = shapes->outputs * shapes->inputs,
                                                  .size = shapes->inputs * shapes->inputs});
}

/* Round shapes, and posteriors that favour a few frames each, so that the first step parts them. */
static void start_at_random(const ub_clusters *self) {
    const ub_grid grid = self->mixture->grid;
    const size_t size = self->shapes->inputs;
    for (size_t row = 0; row < grid.groups * self->shapes->outputs; row++) {
        self->shapes->rows[row * size + row % size] = ub_one();
    }
    ub_random random = ub_random_stream(self->job->settings.seed, 0);
    float *values = (float *)self->posteriors.values;
    for (size_t i = 0; i < self->posteriors.rows * grid.frames * grid.groups * UB_LANES; i++) {
        const float uniform = (float)ub_uniform(&random);
        values[i] = uniform * uniform * uniform * uniform;
    }
}

unbraid_status ub_clusters_create(ub_job *job, ub_arena *arena, const ub_spectra *mixture,
                                  const ub_bank *shapes, bool learns, ub_clusters *clusters) {
    const ub_grid grid = mixture->grid;
    const size_t size = shapes->inputs;
    const size_t sources = shapes->outputs / size;
    *clusters = (ub_clusters){.job = job,
                              .mixture = mixture,
                              .shapes = shapes,
                              .learns = learns,
                              .posteriors = ub_planes_create(arena, grid, sources),
                              .priors = ub_planes_create(arena, grid, sources),
                              .steps = UB_NEW(arena, grid.groups, ub_step),
                              .scratch = UB_NEW(arena, ub_pool_size(job->pool), scratch)};
    for (size_t i = 0; !arena->failed && i < ub_pool_size(job->pool); i++) {
        clusters->scratch[i] = (scratch){
            .values = UB_NEW(arena, sources * grid.frames, ub_real),
            .distances = UB_NEW(arena, sources * grid.frames, ub_real),
            .matrices = UB_NEW(arena, (sources + 1) * size * size + 2 * size, ub_complex)};
    }
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    if (learns) {
        start_at_random(clusters);
    }
    return UNBRAID_OK;
}

/* Were a point all one source's, its variance would be the distance over the size. */
static void weigh_group(void *context, size_t group, size_t worker) {
    const ub_clusters *self = context;
    const ub_cluster_group view =
        load_group(self, self->mixture, group, 0, self->priors.rows, worker);
    (void)kernels()->assign(&view);
    for (size_t t = 0; t < view.sources * view.x.frames; t++) {
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            view.values[t].lane[lane] =
                view.values[t].lane[lane] * view.distances[t].lane[lane] / (float)view.x.size;
        }
    }
    for (size_t j = 0; j < view.sources; j++) {
        ub_plane_store(&self->posteriors, j, group, view.values + j * view.x.frames, UNSCALED);
    }
}

typedef struct {
    const ub_clusters *clusters;
    const ub_spectra *solved, *image;
    size_t source;
} filtering;

static void solve_group(void *context, size_t group, size_t worker) {
    const filtering *work = context;
    const ub_clusters *self = work->clusters;
    const ub_cluster_group view =
        load_group(self, self->mixture, group, 0, self->priors.rows, worker);
    ub_complex *result[UB_MAX_ROWS];
    for (size_t i = 0; i < view.x.size; i++) {
        result[i] = ub_series(work->solved, group, i);
    }
    kernels()->solve(&view, result);
}

unbraid_status ub_clusters_solve(ub_clusters *clusters, const ub_spectra *solved) {
    ub_job *job = clusters->job;
    const ub_smoothing variances = {.octaves = 1, .floor = UB_LEAST_POWER};
    UB_TRY(ub_smooth_planes(job, clusters->smoothing, &clusters->posteriors, &clusters->priors));
    ub_parallel(job->pool, solved->grid.groups, weigh_group, clusters);
    UB_TRY(ub_smooth_planes(job, variances, &clusters->posteriors, &clusters->priors));
    ub_parallel(job->pool, solved->grid.groups, solve_group,
                &(filtering){.clusters = clusters, .solved = solved});
    return UNBRAID_OK;
}

static void image_group(void *context, size_t group, size_t worker) {
    const filtering *work = context;
    const ub_cluster_group view =
        load_group(work->clusters, work->solved, group, work->source, 1, worker);
    for (size_t i = 0; i < work->image->rows; i++) {
        kernels()->image(&view, i, ub_series(work->image, group, i));
    }
}

void ub_clusters_image(const ub_clusters *clusters, const ub_spectra *solved, size_t source,
                       const ub_spectra *image) {
    ub_parallel(clusters->job->pool, solved->grid.groups, image_group,
                &(filtering){clusters, solved, image, source});
}
