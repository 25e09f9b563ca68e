#include "model/type.h"

#include "convolutive/convolutive.h"
#include "cyclic/cyclic.h"
#include "factorial/factorial.h"
#include "fit/dispatch.h"
#include "fit/linear.h"
#include "fit/unmixed.h"

static const ub_model_type types[] = {
    [UNBRAID_MODEL_AUTO] = {.name = "auto", .fit = ub_dispatch_fit},
    [UNBRAID_MODEL_INDEPENDENT] = {.name = "independent",
                                   .fit = ub_unmixed_fit,
                                   .apply = ub_unmixed_apply,
                                   .clean = ub_linear_clean},
    [UNBRAID_MODEL_FACTORIAL] = {.name = "factorial",
                                 .fit = ub_factorial_fit,
                                 .apply = ub_factorial_apply,
                                 .clean = ub_clean_by_estimates,
                                 .underdetermined = true},
    [UNBRAID_MODEL_COUPLED] = {.name = "coupled",
                               .fit = ub_unmixed_fit,
                               .apply = ub_unmixed_apply,
                               .clean = ub_linear_clean},
    [UNBRAID_MODEL_CYCLIC] = {.name = "cyclic",
                              .fit = ub_cyclic_fit,
                              .apply = ub_cyclic_apply,
                              .clean = ub_cyclic_clean,
                              .keep = ub_cyclic_keep,
                              .own_fields = &ub_cyclic_fields,
                              .refuses = UB_SETTING_STATES | UB_SETTING_ORDER |
                                         UB_SETTING_ITERATIONS | UB_SETTING_TOLERANCE |
                                         UB_SETTING_RESTARTS | UB_SETTING_NOISE_CORRECTION |
                                         UB_SETTING_HIGHPASS | UB_SETTING_INIT | UB_SETTING_FIX,
                              .underdetermined = true},
    [UNBRAID_MODEL_CONVOLUTIVE] = {.name = "convolutive",
                                   .fit = ub_convolutive_fit,
                                   .apply = ub_convolutive_apply,
                                   .clean = ub_convolutive_clean,
                                   .margin = ub_convolutive_margin,
                                   .preset = ub_room_preset,
                                   .sample = ub_room_sample,
                                   .own_fields = &ub_room_fields,
                                   .refuses = UB_SETTING_STATES | UB_SETTING_ORDER |
                                              UB_SETTING_RESTARTS | UB_SETTING_HIGHPASS |
                                              UB_SETTING_NOISE_CORRECTION | UB_SETTING_INIT |
                                              UB_SETTING_FIX,
                                   .underdetermined = true},
};

const ub_model_type *ub_model_type_of(unbraid_kind kind) {
    return (size_t)kind < sizeof types / sizeof *types ? &types[kind] : NULL;
}

const char *unbraid_kind_name(unbraid_kind kind) {
    return ub_model_type_of(kind) != NULL ? ub_model_type_of(kind)->name : NULL;
}

size_t unbraid_model_margin(const unbraid_model *model) {
    const ub_model_type *type = ub_model_type_of(model->kind);
    return type != NULL && type->margin != NULL ? type->margin(model) : 0;
}
