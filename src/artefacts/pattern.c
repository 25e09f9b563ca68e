/* The signs in a source's pattern over the channels. */
#include <math.h>
#include <string.h>

#include "artefacts/signs.h"
#include "base/linalg.h"
#include "base/order.h"
#include "report/measure/scalp.h"

/* The right eye, on a head of radius 1 with Fpz and T8 on its equator. It is 0.4 from Fp2, 0.7 from
 * F8 and AF4, 0.9 from F4, and 1.2 from Fz and T8. */
static const double EYE[3] = {0.35, 0.85, -0.4};

/* Distances from an eye. Near and far are beyond that of the closest sensor, since a helmet or a
 * sparse cap has none at Fp2. Where that one is out of reach, the pattern says nothing of eyes. */
static const double REACH = 0.9, NEAR = 0.3, FAR = 0.65;

/* With fewer channels, neighbours are so far apart that the brain can show in only one. */
enum { FEWEST_NEIGHBOURS = 8 };

typedef struct {
    const unbraid_model *model;
    const unbraid_sensor *sensors;
    double *variances; /* channels: what the sources add up to */
    double *distances; /* channels: from the nearer eye; NaN if not located */
    size_t *types;     /* channels: the first one with the same unit */
    double *weights;   /* channels: one source's pattern; NaN outside its type */
    double *spare;     /* channels */
} layout;

static double distance_from_eye(const unbraid_sensor *sensor) {
    const double *place = sensor->position;
    const double radius = sqrt(ub_dot(3, place, place));
    return sensor->located ? hypot(fabs(place[0]) / radius - EYE[0],
                                   hypot(place[1] / radius - EYE[1], place[2] / radius - EYE[2]))
                           : NAN;
}

static double share_of_channel(const layout *all, size_t channel, size_t source, double variance) {
    const double weight = all->model->mixing[channel * all->model->sources + source];
    return all->variances[channel] > 0 ? weight * weight * variance / all->variances[channel] : 0;
}

/* The type of which the source explains the most channels' worth. */
static size_t strongest_type(const layout *all, size_t source, double variance) {
    double *shares = memset(all->spare, 0, all->model->channels * sizeof(double));
    size_t best = 0;
    for (size_t c = 0; c < all->model->channels; c++) {
        shares[all->types[c]] += share_of_channel(all, c, source, variance);
        best = shares[all->types[c]] > shares[best] ? all->types[c] : best;
    }
    return best;
}

/* Fills the weights, and returns their number. Potentials lose their median, which the choice of a
 * reference sets; magnetic fields have a true zero. */
static size_t take_pattern(const layout *all, size_t source, size_t type) {
    const unbraid_model *model = all->model;
    size_t count = 0;
    for (size_t c = 0; c < model->channels; c++) {
        all->weights[c] = all->types[c] == type ? model->mixing[c * model->sources + source] : NAN;
        all->spare[count] = all->weights[c];
        count += all->types[c] == type;
    }
    const char *unit = all->sensors[type].unit;
    const bool magnetic = unit != NULL && strchr(unit, 'T') != NULL;
    const double median = ub_symmetric_median(count, all->spare);
    for (size_t c = 0; !magnetic && count >= FEWEST_NEIGHBOURS && c < model->channels; c++) {
        all->weights[c] -= median;
    }
    return count;
}

static double ocular_ratio(const layout *all) {
    double closest = INFINITY;
    for (size_t c = 0; c < all->model->channels; c++) {
        closest = isnan(all->weights[c]) ? closest : fmin(closest, all->distances[c]);
    }
    double near = NAN;
    double far = NAN;
    for (size_t c = 0; closest < REACH && c < all->model->channels; c++) {
        near = all->distances[c] <= closest + NEAR ? fmax(near, fabs(all->weights[c])) : near;
        far = all->distances[c] >= closest + FAR ? fmax(far, fabs(all->weights[c])) : far;
    }
    return near / far;
}

static void measure_pattern(const layout *all, size_t source, ub_signs *signs) {
    const size_t type = strongest_type(all, source, signs->variance);
    const size_t count = take_pattern(all, source, type);
    signs->strongest = type;
    for (size_t c = type; c < all->model->channels; c++) {
        signs->strongest =
            fabs(all->weights[c]) > fabs(all->weights[signs->strongest]) ? c : signs->strongest;
    }
    double squares = 0;
    double fourths = 0;
    for (size_t c = type; c < all->model->channels; c++) {
        const double square = pow(all->weights[c] / all->weights[signs->strongest], 2);
        squares += all->types[c] == type ? square : 0;
        fourths += all->types[c] == type ? square * square : 0;
    }
    const bool dense = count >= FEWEST_NEIGHBOURS;
    signs->dominance = share_of_channel(all, signs->strongest, source, signs->variance);
    signs->solitary = dense ? 1 / squares : NAN;
    signs->spread = dense ? squares * squares / fourths / (double)count : NAN;
    signs->ocular = ocular_ratio(all);
}

void ub_pattern_signs(ub_arena *arena, const unbraid_model *model, const unbraid_sensor *sensors,
                      ub_signs *signs) {
    const size_t channels = model->channels;
    const layout all = {.model = model,
                        .sensors = sensors,
                        .variances = UB_NEW(arena, channels, double),
                        .distances = UB_NEW(arena, channels, double),
                        .types = UB_NEW(arena, channels, size_t),
                        .weights = UB_NEW(arena, channels, double),
                        .spare = UB_NEW(arena, channels, double)};
    for (size_t c = 0; !arena->failed && c < channels; c++) {
        for (size_t i = 0; i < model->sources; i++) {
            all.variances[c] += pow(model->mixing[c * model->sources + i], 2) * signs[i].variance;
        }
        all.distances[c] = distance_from_eye(&sensors[c]);
        while (!ub_same_unit(&sensors[all.types[c]], &sensors[c])) {
            all.types[c]++;
        }
    }
    for (size_t i = 0; !arena->failed && i < model->sources; i++) {
        measure_pattern(&all, i, &signs[i]);
    }
}
