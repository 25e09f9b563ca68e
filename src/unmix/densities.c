#include "unmix/densities.h"

#include "base/linalg.h"
#include "prepare/whiten.h"
#include "unmix/fixed_point.h"

static unbraid_status separate(ub_job *job, const unbraid_data *data, size_t n, ub_arena *arena,
                               ub_signal *signal, double *mixing, double *unmixing) {
    const size_t channels = data->channels;
    ub_channel_survey *survey = UB_NEW(arena, channels, ub_channel_survey);
    ub_moments moments = ub_moments_create(arena, channels, 0);
    const uint8_t *skipped =
        data->unusable != NULL ? data->unusable : UB_NEW(arena, data->samples, uint8_t);
    double *sphere = UB_NEW(arena, channels * channels, double);
    double *unsphere = UB_NEW(arena, channels * channels, double);
    ub_witness witness = ub_witness_create(arena, n, false);
    ub_rank rank;
    witness.leakage = NULL;
    UB_TRY(arena->failed ? UB_NO_MEMORY(job->error) : ub_survey_channels(job, data, survey));
    UB_TRY(ub_measure_moments(job, data, skipped, survey, &moments));
    UB_TRY(ub_whiten(job, &moments, n, &rank, sphere, unsphere));
    if (rank.kept < n) {
        return UB_FAIL(job->error, UNBRAID_BAD_DATA, "the channels have rank %zu, not %zu",
                       rank.kept, n);
    }
    const ub_packing packing = {
        .skipped = skipped, .mean = moments.mean, .matrix = sphere, .rows = n};
    UB_TRY(ub_signal_pack(job, data, &packing, signal));
    UB_TRY(ub_find_fixed_point(job, signal, &witness, NULL));
    ub_multiply(UB_NN, n, channels, n, witness.unmixing, sphere, unmixing);
    UB_TRY(ub_invert(n, witness.unmixing, job->error));
    ub_multiply(UB_NN, channels, n, n, unsphere, witness.unmixing, mixing);
    return UNBRAID_OK;
}

unbraid_status ub_separate_by_densities(ub_job *job, const unbraid_data *data, size_t sources,
                                        double *mixing, double *unmixing) {
    ub_arena arena = {0};
    ub_signal signal = {0};
    const unbraid_status status = separate(job, data, sources, &arena, &signal, mixing, unmixing);
    ub_signal_free(&signal);
    ub_release(&arena);
    return status;
}
