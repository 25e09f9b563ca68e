#include "model/units.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "model/model.h"
#include "model/type.h"

typedef struct {
    const char *spelling;
    int exponent;  /* of ten */
    char quantity; /* potential, field, or the field's gradient */
} unit_part;

static const unit_part PREFIXES[] = {{"", 0, 0},        {"m", -3, 0},     {"milli", -3, 0},
                                     {"u", -6, 0},      {"U", -6, 0},     {"\u00B5", -6, 0},
                                     {"\u03BC", -6, 0}, {"micro", -6, 0}, {"n", -9, 0},
                                     {"p", -12, 0},     {"f", -15, 0},    {0}};
static const unit_part BASES[] = {{"V", 0, 'p'},     {"v", 0, 'p'},    {"volt", 0, 'p'},
                                  {"volts", 0, 'p'}, {"T", 0, 'f'},    {"T/m", 0, 'g'},
                                  {"T/cm", 2, 'g'},  {"T/mm", 3, 'g'}, {0}};

/* Has no quantity if the unit is not known. */
static unit_part parse_unit(const char *text) {
    for (const unit_part *prefix = PREFIXES; text != NULL && prefix->spelling != NULL; prefix++) {
        const size_t length = strlen(prefix->spelling);
        for (const unit_part *base = BASES;
             strncmp(text, prefix->spelling, length) == 0 && base->spelling != NULL; base++) {
            if (strcmp(text + length, base->spelling) == 0) {
                return (unit_part){text, prefix->exponent + base->exponent, base->quantity};
            }
        }
    }
    return (unit_part){0};
}

double ub_unit_ratio(const char *from, const char *to) {
    const unit_part a = parse_unit(from);
    const unit_part b = parse_unit(to);
    if (a.quantity == 0 || b.quantity == 0) {
        return NAN;
    }
    return a.quantity == b.quantity ? pow(10, a.exponent - b.exponent) : 0;
}

static void scale_line(double *matrix, size_t first, size_t count, size_t stride, double factor) {
    for (size_t i = 0; matrix != NULL && i < count; i++) {
        matrix[first + i * stride] *= factor;
    }
}

/* The sources stay as they are. The likelihood is a density, and would change. */
static void scale_channel(unbraid_model *model, size_t c, double factor) {
    const size_t m = model->channels;
    const size_t n = model->sources;
    scale_line(model->mean, c, 1, 1, factor);
    scale_line(model->mixing, c * n, n, 1, factor);
    scale_line(model->unmixing, c, n, m, 1 / factor);
    scale_line(model->noise_covariance, c * m, m, 1, factor);
    scale_line(model->noise_covariance, c, m, m, factor);
    scale_line(model->mixing_prior_mean, c * n, n, 1, factor);
    scale_line(model->mixing_prior_variance, c * n, n, 1, factor * factor);
    model->fit.log_likelihood = NAN;
}

static const char *unit_of(const unbraid_model *model, size_t channel) {
    return model->channel_units != NULL ? model->channel_units[channel] : "";
}

static unbraid_status check_units(const unbraid_model *model, const unbraid_sensor *sensors,
                                  unbraid_error *error) {
    const bool scalable = ub_model_type_of(model->kind)->own_fields == NULL;
    for (size_t c = 0; c < model->channels; c++) {
        const double ratio = ub_unit_ratio(unit_of(model, c), sensors[c].unit);
        if (ratio == 0 || (!scalable && !isnan(ratio) && ratio != 1)) {
            char number[24];
            (void)snprintf(number, sizeof number, "%zu", c);
            return UB_FAIL(error, UNBRAID_BAD_MODEL,
                           "the model has channel %s in %s, which cannot be converted to %s",
                           model->channel_names != NULL ? model->channel_names[c] : number,
                           unit_of(model, c), sensors[c].unit);
        }
    }
    return UNBRAID_OK;
}

unbraid_status unbraid_model_set_sensors(unbraid_model *model, const unbraid_sensor *sensors,
                                         unbraid_error *error) {
    if (model == NULL || sensors == NULL) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING,
                       "sensors need a model, and one for each channel");
    }
    UB_TRY(check_units(model, sensors, error));
    ub_arena *arena = ub_model_arena(model);
    char **units = UB_NEW(arena, model->channels, char *);
    double *positions = UB_NEW(arena, 3 * model->channels, double);
    bool any_unit = false;
    bool any_position = false;
    for (size_t c = 0; !arena->failed && c < model->channels; c++) {
        const char *old = unit_of(model, c);
        const bool takes = sensors[c].unit != NULL &&
                           (old[0] == '\0' || !isnan(ub_unit_ratio(old, sensors[c].unit)));
        const char *unit = takes ? sensors[c].unit : old;
        units[c] = UB_COPY(arena, unit, strlen(unit) + 1, char);
        any_unit |= unit[0] != '\0';
        const double *place = sensors[c].located                 ? sensors[c].position
                              : model->channel_positions != NULL ? model->channel_positions + 3 * c
                                                                 : (double[]){NAN, NAN, NAN};
        memcpy(positions + 3 * c, place, 3 * sizeof *place);
        any_position |= isfinite(place[0]);
    }
    if (arena->failed) {
        return UB_NO_MEMORY(error);
    }
    for (size_t c = 0; c < model->channels; c++) {
        const double ratio = ub_unit_ratio(unit_of(model, c), units[c]);
        if (!isnan(ratio) && ratio != 1) {
            scale_channel(model, c, ratio);
        }
    }
    model->channel_units = any_unit ? units : NULL;
    model->channel_positions = any_position ? positions : NULL;
    return UNBRAID_OK;
}
