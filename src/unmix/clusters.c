/* Divisive k-means: the cluster with the most scatter is cut across its longest axis, and Lloyd's
 * algorithm settles the borders. That finds a level that is seldom visited, which quantiles would
 * miss, and gives every number of clusters on the way. */
#include "unmix/clusters.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/priors.h"

enum { POINTS = 1024, LLOYD_ROUNDS = 2 };

/* Steps that local power is taken over: enough to tell a factor of two where states last, and the
 * fewest that keep its logarithm tame where they do not. */
enum { LASTING_SPAN = 12, PASSING_SPAN = 3 };

/* A first guess of 20 samples to a state: EM lengthens or shortens that in a few steps. */
static const double STAY = 0.95;

typedef struct {
    double *centres, *spreads; /* count x dimensions */
    double *sizes;             /* count */
} partition;

struct ub_innovation_sample {
    ub_cluster_plan plan;
    size_t dimensions, points;
    float *values; /* dimensions x POINTS: innovations, or the logarithm of their local power */
    size_t reached;
    partition partitions[UNBRAID_MAX_STATES + 1]; /* by their number of clusters */
    int32_t nearest[POINTS];                      /* in the last one reached */
    double *axis;                                 /* 2 x dimensions */
};

static void draw_points(ub_innovation_sample *self) {
    const ub_cluster_plan *plan = &self->plan;
    const size_t span =
        plan->family == UB_LEVELS
            ? 1
            : ub_min(plan->persists ? LASTING_SPAN : PASSING_SPAN, plan->timeline->steps);
    const size_t places = (plan->timeline->steps - span + 1) * UB_LANES;
    const size_t draws = ub_min(places, POINTS);
    for (size_t draw = 0; draw < draws; draw++) {
        /* Strata are often a multiple of the lanes long, so step through the lanes as well. */
        const size_t first = draw * places / draws + draw % (places / draws);
        if (plan->timeline->age[first] < (float)plan->warmup) {
            continue;
        }
        for (size_t i = 0; i < self->dimensions; i++) {
            const ub_source *source = &plan->group->source[i];
            const float *row = ub_row(plan->innovations, i) + first;
            double power = UB_DITHER * source->variances[0];
            for (size_t t = 0; plan->family == UB_SCALES && t < span * UB_LANES; t += UB_LANES) {
                power += (row[t] - source->means[0]) * (row[t] - source->means[0]) / (double)span;
            }
            self->values[i * POINTS + self->points] =
                plan->family == UB_LEVELS ? row[0] : logf((float)power);
        }
        self->points++;
    }
}

static void assign_points(ub_innovation_sample *self, size_t count) {
    float least[POINTS];
    for (size_t k = 0; k < count; k++) {
        float distances[POINTS] = {0};
        for (size_t i = 0; i < self->dimensions; i++) {
            const float centre = (float)self->partitions[count].centres[k * self->dimensions + i];
            const float *values = self->values + i * POINTS;
            for (size_t p = 0; p < POINTS; p++) {
                distances[p] += (values[p] - centre) * (values[p] - centre);
            }
        }
        for (size_t p = 0; p < POINTS; p++) {
            const bool nearer = k == 0 || distances[p] < least[p];
            self->nearest[p] = nearer ? (int32_t)k : self->nearest[p];
            least[p] = nearer ? distances[p] : least[p];
        }
    }
}

/* An empty cluster keeps its centre. */
static void move_centres(const ub_innovation_sample *self, size_t count) {
    const partition *own = &self->partitions[count];
    memset(own->sizes, 0, count * sizeof(double));
    for (size_t p = 0; p < self->points; p++) {
        own->sizes[self->nearest[p]]++;
    }
    for (size_t i = 0; i < self->dimensions; i++) {
        double sums[UNBRAID_MAX_STATES][2] = {0};
        for (size_t p = 0; p < self->points; p++) {
            const double value = self->values[i * POINTS + p];
            sums[self->nearest[p]][0] += value;
            sums[self->nearest[p]][1] += value * value;
        }
        for (size_t k = 0; k < count; k++) {
            double *centre = own->centres + k * self->dimensions + i;
            *centre = own->sizes[k] > 0 ? sums[k][0] / own->sizes[k] : *centre;
            own->spreads[k * self->dimensions + i] =
                fmax(sums[k][1] / fmax(own->sizes[k], 1) - *centre * *centre, 0);
        }
    }
}

/* Fills `axis` with a cluster's principal axis, as long as its deviation, by the power method from
 * the dimension of its largest spread. */
static void find_axis(const ub_innovation_sample *self, size_t cluster) {
    const size_t n = self->dimensions;
    const partition *own = &self->partitions[self->reached];
    const double *centre = own->centres + cluster * n;
    const double *spreads = own->spreads + cluster * n;
    double *next = self->axis + n;
    size_t widest = 0;
    for (size_t i = 0; i < n; i++) {
        widest = spreads[i] > spreads[widest] ? i : widest;
    }
    memset(self->axis, 0, n * sizeof(double));
    self->axis[widest] = sqrt(spreads[widest]);
    for (size_t round = 0; n > 1 && round < 3 && spreads[widest] > 0; round++) {
        memset(next, 0, n * sizeof *next);
        for (size_t p = 0; p < self->points; p++) {
            double along = 0;
            for (size_t i = 0; (size_t)self->nearest[p] == cluster && i < n; i++) {
                along += self->axis[i] * (self->values[i * POINTS + p] - centre[i]);
            }
            for (size_t i = 0; along != 0 && i < n; i++) {
                next[i] += along * (self->values[i * POINTS + p] - centre[i]) / own->sizes[cluster];
            }
        }
        const double scale = pow(ub_dot(n, next, next) * ub_dot(n, self->axis, self->axis), -0.25);
        /* Equal points have no axis, though rounding gives them a spread. */
        for (size_t i = 0; isfinite(scale) && i < n; i++) {
            self->axis[i] = next[i] * scale;
        }
    }
}

static void split(ub_innovation_sample *self) {
    const size_t n = self->dimensions;
    const size_t count = self->reached;
    const partition *from = &self->partitions[count];
    size_t widest = 0;
    double most = 0;
    for (size_t k = 0; k < count; k++) {
        double scatter = 0;
        for (size_t i = 0; i < n; i++) {
            scatter += from->sizes[k] * from->spreads[k * n + i];
        }
        widest = scatter > most ? k : widest;
        most = fmax(most, scatter);
    }
    find_axis(self, widest);
    double *centres = self->partitions[++self->reached].centres;
    memcpy(centres, from->centres, count * n * sizeof *centres);
    memcpy(centres + count * n, from->centres + widest * n, n * sizeof *centres);
    ub_add_scaled(n, -1, self->axis, centres + widest * n);
    ub_add_scaled(n, 1, self->axis, centres + count * n);
    for (size_t round = 0; round < LLOYD_ROUNDS; round++) {
        assign_points(self, count + 1);
        move_centres(self, count + 1);
    }
}

ub_innovation_sample *ub_sample_innovations(ub_arena *arena, const ub_cluster_plan *plan) {
    const size_t n = plan->group->count;
    ub_innovation_sample *self = UB_NEW(arena, 1, ub_innovation_sample);
    float *values = UB_NEW(arena, n * POINTS, float);
    double *memory = UB_NEW(arena, 2 * n + (2 * n + 1) * plan->most * (plan->most + 1) / 2, double);
    if (arena->failed) {
        return NULL;
    }
    self->plan = *plan;
    self->dimensions = n;
    self->values = values;
    self->axis = memory;
    memory += 2 * n;
    for (size_t count = 1; count <= plan->most; memory += (2 * n + 1) * count++) {
        self->partitions[count] = (partition){memory, memory + count * n, memory + 2 * count * n};
    }
    draw_points(self);
    self->reached = 1;
    move_centres(self, 1);
    return self;
}

void ub_guess_states(ub_innovation_sample *clusters, const ub_group *group) {
    const size_t states = group->chain.states;
    while (clusters->reached < states) {
        split(clusters);
    }
    const partition *own = &clusters->partitions[states];
    for (size_t k = 0; k < states; k++) {
        group->chain.initial[k] = (own->sizes[k] + 1) / (double)(clusters->points + states);
        for (size_t i = 0; i < group->count; i++) {
            const ub_source *source = &group->source[i];
            const double centre = own->centres[k * group->count + i];
            /* Clusters do not overlap as states do, so they look too narrow: half a Gaussian has
             * 0.36 of its variance, and a middle cluster nearer 0.7. */
            const double spread =
                own->sizes[k] > 1 ? own->spreads[k * group->count + i] / 0.7 : source->variances[k];
            if (clusters->plan.family == UB_LEVELS) {
                source->means[k] = centre;
                source->variances[k] =
                    spread + pow(UB_VARIANCE_PRIOR_SHARE, 2) * source->variances[k];
            } else if (clusters->points > 0) {
                source->variances[k] = exp(centre);
            }
        }
    }
    ub_make_sticky(&group->chain, group->chain.initial, group->memoryless ? 0 : STAY);
}
