/* Ready-made models to simulate from. Sources have about unit variance, except in `snoussi`. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/linalg.h"
#include "base/random.h"
#include "chain/priors.h"
#include "model/check.h"
#include "model/model.h"
#include "model/type.h"

enum { LEVELS = 3, LONGEST_FILTER = 4 };

/* Apart from the streams that draw recordings. */
#define PRESET_STREAM UINT64_MAX

/* The standard deviations of a quiet, a normal and a loud state, with a mean square of 1. */
static const double loudness[LEVELS] = {0.15, 0.55, 1.6355};

typedef struct {
    unbraid_model *model;
    ub_arena *arena;
    ub_random random;
    double filter[LONGEST_FILTER]; /* the last one drawn */
    double filter_gain;            /* its output variance for an input of variance 1 */
} builder;

static double between(builder *self, double low, double high) {
    return low + (high - low) * ub_uniform(&self->random);
}

/* A resonance for each two lags. Source `index` has one in a band of its own. */
static void draw_filter(builder *self, size_t order, size_t index) {
    double polynomial[LONGEST_FILTER + 1] = {1};
    for (size_t done = 0; done < order; done += 2) {
        const double place = between(self, 0.2, 0.8);
        const double band = ((double)index + place) / (double)self->model->sources;
        const double radius = between(self, 0.7, 0.95);
        const double angle = M_PI * (done == 0 ? band : place);
        for (size_t lag = done + 2; lag > 0; lag--) {
            polynomial[lag] += -2 * radius * cos(angle) * polynomial[lag - 1] +
                               (lag > 1 ? radius * radius * polynomial[lag - 2] : 0);
        }
    }
    double response[400] = {1}; /* 0.95^400 is 1e-9 */
    self->filter_gain = 1;
    for (size_t t = 1; t < sizeof response / sizeof *response; t++) {
        for (size_t lag = 0; lag < ub_min(order, t); lag++) {
            self->filter[lag] = -polynomial[lag + 1];
            response[t] += self->filter[lag] * response[t - 1 - lag];
        }
        self->filter_gain += response[t] * response[t];
    }
}

/* A source with the last filter drawn and equal states. NULL when out of memory. */
static unbraid_source *add_source(builder *self, size_t index, size_t states, size_t order,
                                  double hold) {
    unbraid_source *source = &self->model->source[index];
    ub_source_allocate(self->arena, source, states, order);
    if (self->arena->failed) {
        return NULL;
    }
    ub_make_sticky(&source->chain, NULL, hold);
    for (size_t k = 0; k < states; k++) {
        source->variances[k] = order > 0 ? 1 / self->filter_gain : 1;
        memcpy(source->filters + k * order, self->filter, order * sizeof *self->filter);
    }
    return source;
}

static void add_bursting(builder *self, size_t index, size_t order, double hold) {
    unbraid_source *source = add_source(self, index, LEVELS, order, hold);
    for (size_t k = 0; source != NULL && k < LEVELS; k++) {
        source->variances[k] *= loudness[k] * loudness[k];
    }
}

static void add_levels(builder *self, size_t index, double variance, double hold) {
    unbraid_source *source = add_source(self, index, LEVELS, 0, hold);
    for (size_t k = 0; source != NULL && k < LEVELS; k++) {
        source->means[k] = ((double)k - 1) * sqrt(1.5 * (1 - variance));
        source->variances[k] = variance;
    }
}

/* Each of these makes one source. */

static void switching(builder *self, size_t index) {
    draw_filter(self, 4, index);
    add_bursting(self, index, 4, 0.98);
}

static void heavy_tailed(builder *self, size_t index) {
    add_bursting(self, index, 0, 0);
}

static void gaussian(builder *self, size_t index) {
    draw_filter(self, 4, index);
    add_source(self, index, 1, 4, 0);
}

static void levels(builder *self, size_t index) {
    add_levels(self, index, 0.005, 0.9);
}

static void demo(builder *self, size_t index) {
    if (index % 4 == 1) {
        add_levels(self, index, 0.05, 0.99);
    } else if (index % 4 == 3) {
        gaussian(self, index);
    } else {
        switching(self, index);
    }
}

static void same_spectrum(builder *self, size_t index) {
    if (index == 0) {
        draw_filter(self, 2, 0);
    }
    add_source(self, index, 1, 2, 0);
}

static void own_spectrum(builder *self, size_t index) {
    draw_filter(self, 2, index);
    add_source(self, index, 1, 2, 0);
}

static void on_and_off(builder *self, size_t index) {
    unbraid_source *source = add_source(self, index, 2, 0, 0.95);
    if (source != NULL) {
        source->variances[0] = 0.01;
        source->variances[1] = 1.99;
    }
}

static void snoussi(builder *self, size_t index) {
    static const double first[] = {0.9, 0.05, 0.03, 0.02, 0.8, 0.1, 0.05, 0.05,
                                   0.7, 0.02, 0.08, 0.2,  0.5, 0.2, 0.2,  0.1};
    unbraid_source *source = add_source(self, index, 4, 0, 0);
    for (size_t k = 0; source != NULL && k < 4; k++) {
        source->means[k] = 2 * (double)k - 3;
        source->variances[k] = 0.1;
    }
    if (source != NULL && index == 0) {
        memcpy(source->chain.transitions, first, sizeof first);
    }
}

/* What the shared chain of a coupled model changes. */
typedef enum { UNCOUPLED, EACH_VARIANCE, ONE_ENVELOPE, CORRELATIONS } coupling;

/* Correlations of two common factors, with loadings that leave each source a part of its own. */
static void draw_correlations(builder *self, double *matrix) {
    const size_t n = self->model->sources;
    double *loadings = UB_NEW(self->arena, 2 * n, double);
    for (size_t i = 0; loadings != NULL && i < n; i++) {
        const double size = between(self, 0.7, 0.95);
        const double angle = between(self, -M_PI / 3, M_PI / 3);
        loadings[2 * i] = size * cos(angle);
        loadings[2 * i + 1] = size * sin(angle);
        for (size_t j = 0; j < i; j++) {
            matrix[i * n + j] = matrix[j * n + i] = ub_dot(2, loadings + 2 * i, loadings + 2 * j);
        }
    }
}

/* Source i's variance in state k over its mean. Under EACH_VARIANCE the logarithms are a cosine
 * over the states, whose phase differs for every source. */
static double variance_profile(coupling kind, size_t k, size_t i, size_t n) {
    if (kind != EACH_VARIANCE) {
        return loudness[k] * loudness[k];
    }
    double values[LEVELS];
    for (size_t j = 0; j < LEVELS; j++) {
        values[j] = exp(2 * cos(2 * M_PI * ((double)j / LEVELS + (double)i / (double)n)));
    }
    return values[k] * LEVELS / (values[0] + values[1] + values[2]);
}

static void couple(builder *self, coupling kind) {
    unbraid_model *model = self->model;
    const size_t n = model->sources;
    model->innovations = kind == CORRELATIONS ? UNBRAID_FORM_FULL : UNBRAID_FORM_DIAGONAL;
    ub_chain_allocate(self->arena, &model->shared_chain, LEVELS);
    model->covariances = UB_NEW(self->arena, LEVELS * n * n, double);
    if (self->arena->failed) {
        return;
    }
    ub_make_sticky(&model->shared_chain, NULL, 0.98);
    for (size_t k = 0; k < LEVELS; k++) {
        double *covariance = model->covariances + k * n * n;
        ub_identity(n, covariance);
        if (kind == CORRELATIONS) {
            draw_correlations(self, covariance);
        }
        for (size_t i = 0; i < n; i++) {
            const double variance = model->source[i].variances[0] * variance_profile(kind, k, i, n);
            for (size_t j = 0; j < n; j++) {
                covariance[i * n + j] *= sqrt(variance);
                covariance[j * n + i] *= sqrt(variance);
            }
        }
    }
}

/* Random orthonormal rows. */
static double *draw_frame(builder *self, size_t rows, size_t length) {
    double *frame = UB_NEW(self->arena, rows * length, double);
    for (size_t i = 0; frame != NULL && i < rows; i++) {
        double *row = frame + i * length;
        for (size_t c = 0; c < length; c++) {
            row[c] = ub_gaussian(&self->random);
        }
        for (size_t j = 0; j < i; j++) {
            const double *earlier = frame + j * length;
            ub_add_scaled(length, -ub_dot(length, row, earlier), earlier, row);
        }
        ub_add_scaled(length, 1 / sqrt(ub_dot(length, row, row)) - 1, row, row);
    }
    return frame;
}

/* Singular values fall from 1 to 1/3. Two sensors get evenly spread directions for more sources,
 * since random ones would often nearly coincide. */
static void draw_mixing(builder *self) {
    unbraid_model *model = self->model;
    const size_t m = model->channels;
    const size_t n = model->sources;
    const size_t rank = ub_min(m, n);
    if (m == 2 && n > 2) {
        const double turn = between(self, 0, M_PI);
        for (size_t i = 0; i < n; i++) {
            const double angle = turn + M_PI * ((double)i + between(self, -0.1, 0.1)) / (double)n;
            model->mixing[i] = cos(angle);
            model->mixing[n + i] = sin(angle);
        }
        return;
    }
    double *left = draw_frame(self, rank, m);
    const double *right = draw_frame(self, rank, n);
    if (!self->arena->failed) {
        for (size_t i = m; i < rank * m; i++) {
            const size_t row = i / m;
            left[i] *= pow(3, -(double)row / (double)(rank - 1));
        }
        ub_multiply(UB_TN, m, n, rank, left, right, model->mixing);
    }
}

typedef struct {
    unbraid_preset about;
    void (*make_source)(builder *self, size_t index);
    size_t sources;
    size_t channels; /* 0 for as many as sources */
    double snr;      /* dB; 0 for no noise */
    unbraid_kind kind;
    coupling coupling;
} recipe;

#define INDEPENDENT .kind = UNBRAID_MODEL_INDEPENDENT
#define FACTORIAL .kind = UNBRAID_MODEL_FACTORIAL
#define COUPLED(how) .kind = UNBRAID_MODEL_COUPLED, .coupling = (how)

static const recipe recipes[] = {
    {{"demo", "two bursting resonances, a stepping level and coloured noise", 20000},
     demo,
     4,
     INDEPENDENT},
    {{"switching", "resonances that each switch between three loudnesses", 10000},
     switching,
     8,
     INDEPENDENT},
    {{"heavy-tailed", "sources without time structure, as in plain ICA", 10000},
     heavy_tailed,
     8,
     INDEPENDENT},
    {{"gaussian", "steady Gaussian sources, which differ in spectrum alone", 10000},
     gaussian,
     8,
     INDEPENDENT},
    {{"same-spectrum", "one spectrum for all; a shared chain sets each variance", 10000},
     same_spectrum,
     4,
     COUPLED(EACH_VARIANCE)},
    {{"common-envelope", "dependent sources that grow loud and quiet together", 10000},
     own_spectrum,
     4,
     COUPLED(ONE_ENVELOPE)},
    {{"correlated", "dependent sources with correlated innovations", 10000},
     own_spectrum,
     4,
     COUPLED(CORRELATIONS)},
    {{"noisy", "common-envelope with sensor noise, at 15 dB SNR", 10000},
     own_spectrum,
     4,
     .snr = 15,
     COUPLED(ONE_ENVELOPE)},
    {{"snoussi", "the experiment of Snoussi and Mohammad-Djafari (2001)", 1000},
     snoussi,
     2,
     FACTORIAL},
    {{"underdetermined", "three on-off sources on two sensors, at 20 dB SNR", 4000},
     on_and_off,
     3,
     2,
     20,
     FACTORIAL},
    {{"levels", "sources that step between three levels, at 8 dB SNR", 5000},
     levels,
     4,
     .snr = 8,
     FACTORIAL},
    {{"room", "talkers who babble in a living room, at 16 kHz", 160000},
     .sources = 2,
     .kind = UNBRAID_MODEL_CONVOLUTIVE},
};

const unbraid_preset *unbraid_preset_at(size_t index) {
    return index < sizeof recipes / sizeof *recipes ? &recipes[index].about : NULL;
}

static void add_noise(builder *self, double variance) {
    const size_t m = self->model->channels;
    double *noise = self->model->noise_covariance = UB_NEW(self->arena, m * m, double);
    for (size_t c = 0; noise != NULL && c < m; c++) {
        noise[c * m + c] = variance;
    }
}

static unbraid_status build(builder *self, const recipe *plan, unbraid_error *error) {
    unbraid_model *model = self->model;
    if (ub_model_type_of(plan->kind)->preset != NULL) {
        return ub_model_type_of(plan->kind)->preset(model, &self->random, error);
    }
    for (size_t i = 0; i < model->sources; i++) {
        plan->make_source(self, i);
    }
    if (plan->coupling != UNCOUPLED) {
        couple(self, plan->coupling);
    }
    if (plan->make_source == snoussi) {
        memcpy(model->mixing, (double[]){1, 0.6, -0.5, 1}, sizeof(double[4]));
        add_noise(self, 1);
    } else {
        draw_mixing(self);
    }
    if (plan->snr != 0) {
        const double power = ub_dot(model->channels * model->sources, model->mixing, model->mixing);
        add_noise(self, power / (double)model->channels * pow(10, -plan->snr / 10));
    }
    model->unmixing = NULL;
    return self->arena->failed ? UB_NO_MEMORY(error) : ub_model_derive_inverse(model, error);
}

static unbraid_status find_recipe(const char *name, const recipe **plan, unbraid_error *error) {
    char names[256] = "";
    for (size_t i = 0; unbraid_preset_at(i) != NULL; i++) {
        if (strcmp(name, recipes[i].about.name) == 0) {
            *plan = &recipes[i];
            return UNBRAID_OK;
        }
        const size_t used = strlen(names);
        (void)snprintf(names + used, sizeof names - used, ", %s", recipes[i].about.name);
    }
    return UB_FAIL(error, UNBRAID_BAD_SETTING, "no preset is named \"%.60s\"; choose from %s", name,
                   names + 2);
}

unbraid_status unbraid_preset_model(const char *name, int sources, int channels, uint64_t seed,
                                    unbraid_model **model, unbraid_error *error) {
    *model = NULL;
    const recipe *plan = NULL;
    UB_TRY(find_recipe(name, &plan, error));
    const size_t n = sources == UNBRAID_AUTO ? plan->sources : (size_t)sources;
    const size_t usual_channels = plan->channels > 0 ? plan->channels : n;
    const size_t m = channels == UNBRAID_AUTO ? usual_channels : (size_t)channels;
    if (n < 1 || n > UNBRAID_MAX_SOURCES || m < 1 || m > UNBRAID_MAX_CHANNELS) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "a preset has 1 to %d sources and channels",
                       UNBRAID_MAX_SOURCES);
    }
    if (plan->make_source == snoussi && (n != 2 || m != 2)) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "snoussi has 2 sources and 2 channels");
    }
    if (m < n && !ub_model_type_of(plan->kind)->underdetermined) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING,
                       "%s needs at least as many channels as its %zu sources", name, n);
    }
    unbraid_model *made = ub_model_create(plan->kind, m, n);
    if (made == NULL) {
        return UB_NO_MEMORY(error);
    }
    builder self = {made, ub_model_arena(made), .random = ub_random_stream(seed, PRESET_STREAM)};
    unbraid_status status = ub_blas_enter(error);
    if (status == UNBRAID_OK) {
        status = build(&self, plan, error);
        ub_blas_leave();
    }
    if (status == UNBRAID_OK) {
        *model = made;
    } else {
        unbraid_model_free(made);
    }
    return status;
}
