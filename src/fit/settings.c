#include "fit/settings.h"

#include <limits.h>
#include <math.h>

#include "fit/dispatch.h"
#include "model/check.h"
#include "model/type.h"

enum { MAX_RESTARTS = 10000 };

static unbraid_status check_range(const char *name, int value, int least, int most, bool automatic,
                                  unbraid_error *error) {
    if ((value >= least && value <= most) || (automatic && value == UNBRAID_AUTO)) {
        return UNBRAID_OK;
    }
    return UB_FAIL(error, UNBRAID_BAD_SETTING, "%s must be from %d to %d, not %d", name, least,
                   most, value);
}

static unbraid_status check_ranges(const unbraid_settings *settings, unbraid_error *error) {
    const struct {
        const char *name;
        int value, least, most;
        bool automatic;
    } ranges[] = {
        {"structure", (int)settings->structure, 0, UNBRAID_STRUCTURE_DENSITIES, false},
        {"algorithm", (int)settings->algorithm, 0, UNBRAID_ALGORITHM_BEAM, false},
        {"noise", (int)settings->noise, 0, UNBRAID_FORM_ISOTROPIC, false},
        {"fix", (int)settings->fix, 0, 2 * UNBRAID_FIX_MEAN - 1, false},
        {"sources", settings->sources, 1, UNBRAID_MAX_SOURCES, true},
        {"order", settings->order, 0, UNBRAID_MAX_ORDER, true},
        {"iterations", settings->iterations, 0, INT_MAX, true},
        {"restarts", settings->restarts, 1, MAX_RESTARTS, true},
        {"noise_correction", settings->noise_correction, 0, 1, true},
    };
    if (unbraid_kind_name(settings->model) == NULL) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "there is no model %d", (int)settings->model);
    }
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++) {
        UB_TRY(check_range(ranges[i].name, ranges[i].value, ranges[i].least, ranges[i].most,
                           ranges[i].automatic, error));
    }
    for (size_t i = 0; i < settings->state_counts; i++) {
        UB_TRY(check_range("states", settings->states[i], 1, UNBRAID_MAX_STATES, false, error));
    }
    if ((unsigned)settings->innovations > UNBRAID_FORM_DIAGONAL) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "innovations must be auto, full or diagonal");
    }
    if (settings->tolerance != UNBRAID_AUTO &&
        !(settings->tolerance >= 0 && isfinite(settings->tolerance))) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "tolerance must be 0 or more, not %g",
                       settings->tolerance);
    }
    if (!(settings->highpass >= 0 && isfinite(settings->highpass))) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "highpass must be 0 or more, not %g",
                       settings->highpass);
    }
    return UNBRAID_OK;
}

static unbraid_status check_init(const unbraid_settings *settings, const unbraid_data *data,
                                 unbraid_error *error) {
    static const unbraid_model nothing = {0};
    const unbraid_model *init = settings->init != NULL ? settings->init : &nothing;
    if (settings->init != NULL) {
        UB_TRY(ub_model_check(init, false, error));
    }
    if (init->channels != 0 && init->channels != data->channels) {
        return UB_FAIL(error, UNBRAID_BAD_MODEL,
                       "the starting model has %zu channels, but the recording has %zu",
                       init->channels, data->channels);
    }
    const struct {
        const char *name;
        unsigned flag;
        bool given;
    } parts[] = {{"mixing", UNBRAID_FIX_MIXING, init->mixing != NULL},
                 {"noise", UNBRAID_FIX_NOISE, init->noise_covariance != NULL},
                 {"sources", UNBRAID_FIX_SOURCES, init->source != NULL},
                 {"mean", UNBRAID_FIX_MEAN, init->mean != NULL}};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        if ((settings->fix & parts[i].flag) && !parts[i].given) {
            return UB_FAIL(error, UNBRAID_BAD_SETTING,
                           "to fix the %s, give it in a starting model (init)", parts[i].name);
        }
    }
    return UNBRAID_OK;
}

static unbraid_status settle_sources(unbraid_settings *settings, unbraid_error *error) {
    const size_t listed = settings->state_counts > 1 ? settings->state_counts : 0;
    const size_t given = settings->init != NULL ? settings->init->sources : 0;
    const size_t asked = settings->sources != UNBRAID_AUTO ? (size_t)settings->sources : 0;
    const size_t known = given != 0 ? given : asked;
    if (asked != 0 && asked != known) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING,
                       "%zu sources were asked for, but the starting model has %zu", asked, given);
    }
    if (listed > UNBRAID_MAX_SOURCES || (listed != 0 && known != 0 && listed != known)) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "states lists %zu counts for %zu sources",
                       listed, known);
    }
    if (known != 0 || listed != 0) {
        settings->sources = (int)(known != 0 ? known : listed);
    }
    return UNBRAID_OK;
}

/* What the settings ask for that the model cannot do, and the factorial one can; or NULL. */
static const char *needs_factorial(const unbraid_settings *settings, const unbraid_data *data) {
    const bool underdetermined = settings->model == UNBRAID_MODEL_AUTO
                                     ? ub_may_be_room(settings, data)
                                     : ub_model_type_of(settings->model)->underdetermined;
    if (settings->sources > (int)data->channels && !underdetermined) {
        return "more sources than channels";
    }
    if (settings->algorithm > UNBRAID_ALGORITHM_EM) {
        return "an algorithm other than em";
    }
    return settings->noise != UNBRAID_FORM_AUTO ? "a form of the noise" : NULL;
}

static unbraid_status settle_model(unbraid_settings *settings, const unbraid_data *data,
                                   unbraid_error *error) {
    if (settings->model == UNBRAID_MODEL_AUTO && settings->init != NULL) {
        settings->model = settings->init->kind;
    }
    if (settings->model == UNBRAID_MODEL_AUTO && settings->dereverberate) {
        settings->model = UNBRAID_MODEL_CONVOLUTIVE;
    }
    if (settings->model != UNBRAID_MODEL_CONVOLUTIVE && settings->dereverberate) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "only the convolutive model dereverberates");
    }
    const char *need = needs_factorial(settings, data);
    if (settings->model == UNBRAID_MODEL_AUTO &&
        (need != NULL || (settings->fix & UNBRAID_FIX_NOISE))) {
        settings->model = UNBRAID_MODEL_FACTORIAL;
    }
    if (settings->model == UNBRAID_MODEL_AUTO && settings->innovations != UNBRAID_FORM_AUTO) {
        settings->model = UNBRAID_MODEL_COUPLED;
    }
    if (settings->model != UNBRAID_MODEL_FACTORIAL && need != NULL) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "only the factorial model takes %s", need);
    }
    if (settings->model != UNBRAID_MODEL_COUPLED && settings->innovations != UNBRAID_FORM_AUTO) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING,
                       "only the coupled model takes a form of the innovations");
    }
    if (settings->model == UNBRAID_MODEL_COUPLED && settings->state_counts > 1) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING,
                       "the coupled model has one chain, so it takes one number of states");
    }
    if (settings->model == UNBRAID_MODEL_FACTORIAL && settings->order > 1) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING,
                       "the factorial model takes filters of order 1 at most");
    }
    return UNBRAID_OK;
}

static unbraid_status settle_structure(unbraid_settings *settings, unbraid_error *error) {
    if (settings->structure != UNBRAID_STRUCTURE_DENSITIES) {
        return UNBRAID_OK;
    }
    if (settings->model == UNBRAID_MODEL_AUTO) {
        settings->model = UNBRAID_MODEL_INDEPENDENT;
    }
    if (settings->model != UNBRAID_MODEL_INDEPENDENT || settings->order > 0) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING,
                       "only the independent model, without filters, goes by densities alone");
    }
    return UNBRAID_OK;
}

const char *ub_refused_setting(const unbraid_settings *settings, unbraid_kind kind) {
    const struct {
        const char *name;
        unsigned flag;
        bool given;
    } uses[] = {
        {"number of states", UB_SETTING_STATES, settings->states != NULL},
        {"order", UB_SETTING_ORDER, settings->order != UNBRAID_AUTO},
        {"number of iterations", UB_SETTING_ITERATIONS, settings->iterations != UNBRAID_AUTO},
        {"tolerance", UB_SETTING_TOLERANCE, settings->tolerance != UNBRAID_AUTO},
        {"restarts", UB_SETTING_RESTARTS, settings->restarts != UNBRAID_AUTO},
        {"high-pass", UB_SETTING_HIGHPASS, settings->highpass != 0},
        {"noise correction", UB_SETTING_NOISE_CORRECTION, settings->noise_correction == 1},
        {"starting model", UB_SETTING_INIT, settings->init != NULL},
        {"fixed parts", UB_SETTING_FIX, settings->fix != 0},
    };
    for (size_t i = 0; i < sizeof uses / sizeof *uses; i++) {
        if (uses[i].given && (ub_model_type_of(kind)->refuses & uses[i].flag)) {
            return uses[i].name;
        }
    }
    return NULL;
}

static unbraid_status check_refused(const unbraid_settings *settings, unbraid_error *error) {
    const ub_model_type *type = ub_model_type_of(settings->model);
    const char *refused = ub_refused_setting(settings, settings->model);
    if (refused != NULL) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "the %s model takes no %s", type->name, refused);
    }
    const ub_model_type *start =
        settings->init != NULL ? ub_model_type_of(settings->init->kind) : type;
    if (start != type && (start->own_fields != NULL || type->own_fields != NULL)) {
        return UB_FAIL(error, UNBRAID_BAD_MODEL,
                       "the %s model cannot start from one of kind \"%s\"", type->name,
                       start->name);
    }
    return UNBRAID_OK;
}

unbraid_status ub_settle_settings(unbraid_settings *settings, const unbraid_data *data,
                                  unbraid_error *error) {
    if (settings->states == NULL || settings->state_counts == 0) {
        settings->states = NULL;
        settings->state_counts = 0;
    }
    UB_TRY(check_ranges(settings, error));
    UB_TRY(check_init(settings, data, error));
    UB_TRY(settle_sources(settings, error));
    UB_TRY(settle_model(settings, data, error));
    UB_TRY(settle_structure(settings, error));
    return check_refused(settings, error);
}
