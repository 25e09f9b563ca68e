#include "cyclic/identify.h"

#include "cyclic/search.h"
#include "model/assign.h"

/* Between recordings a source's rate changes by about a fifth, and its power by a factor of e or
 * two. The likeness of its QRS complex counts for up to so many nats. */
#define PERIOD_SPREAD 0.2
#define POWER_SPREAD 1.5
#define LIKENESS_NATS 8.0

#define HALF_SECONDS 0.06
#define SHIFT_SECONDS 0.03

/* The model's beat in two seconds of the excerpt's band. */
static unbraid_status bring_in(ub_arena *arena, const unbraid_model *model, size_t index,
                               const ub_excerpt *excerpt, ub_known_heart *known) {
    const unbraid_cycle *cycle = &model->cycles[index];
    const size_t half = ub_samples_in(&excerpt->band, 1);
    const size_t middle = (size_t)round((double)half * model->rate / excerpt->band.rate);
    const ub_leads saved = ub_leads_create(arena, model->channels, 2 * middle + 1, model->rate);
    *known = (ub_known_heart){
        .beat = ub_leads_create(arena, model->channels, 2 * half + 1, excerpt->band.rate),
        .period = cycle->period};
    if (arena->failed) {
        return UNBRAID_NO_MEMORY;
    }
    for (size_t c = 0; c < model->channels; c++) {
        const float *seen = ub_lead(&excerpt->seen, c);
        const bool live = excerpt->seen.kernels->dot(excerpt->seen.samples, seen, seen) > 0;
        for (size_t l = cycle->peak - ub_min(cycle->peak, middle);
             live && l < ub_min(cycle->length, cycle->peak + middle); l++) {
            const double value = cycle->waveform[c * cycle->length + l] / excerpt->scales[c];
            ub_lead(&saved, c)[middle + l - cycle->peak] = (float)fmin(fmax(value, -1e6), 1e6);
        }
    }
    return ub_to_band(&saved, &known->beat);
}

/* The log-probability that the heart is the known one, up to a constant. `mean` is its mean beat.
 */
static double kinship(const ub_heart *heart, const float *mean, const ub_known_heart *known) {
    const ub_leads *beat = &known->beat;
    const size_t half = ub_samples_in(beat, HALF_SECONDS), length = 2 * half + 1,
                 reach = ub_samples_in(beat, SHIFT_SECONDS);
    const double power = beat->kernels->dot(beat->rows * length, mean, mean) + 1e-30;
    double likeness = 0, known_power = 1e-30;
    for (size_t middle = beat->samples / 2 - reach; middle <= beat->samples / 2 + reach; middle++) {
        double product = 0, own = 1e-30;
        for (size_t row = 0; row < beat->rows; row++) {
            const float *values = ub_lead(beat, row) + middle - half;
            product += beat->kernels->dot(length, values, mean + row * length);
            own += beat->kernels->dot(length, values, values);
        }
        likeness = fmax(likeness, product / sqrt(own * power));
        known_power = fmax(known_power, own);
    }
    return LIKENESS_NATS * pow(likeness, 4) -
           0.5 * pow(log(heart->track.rhythm.period / known->period) / PERIOD_SPREAD, 2) -
           0.5 * pow(log(power / known_power) / POWER_SPREAD, 2);
}

unbraid_status ub_identify_hearts(ub_arena *arena, ub_pool *pool, const unbraid_model *model,
                                  const ub_excerpt *excerpt, ub_hearts *hearts,
                                  const ub_heart **of_source) {
    const size_t n = model->sources, half = ub_samples_in(&excerpt->band, HALF_SECONDS);
    ub_known_heart known[UNBRAID_MAX_CYCLES];
    for (size_t k = 0; k < n; k++) {
        of_source[k] = NULL;
        UB_TRY(bring_in(arena, model, k, excerpt, &known[k]));
    }
    UB_TRY(ub_find_hearts(arena, excerpt,
                          (ub_heart_request){.pool = pool, .most = n, .known = known}, hearts));
    float *mean = UB_NEW(arena, model->channels * (2 * half + 1), float);
    if (mean == NULL) {
        return UNBRAID_NO_MEMORY;
    }
    double gains[UNBRAID_MAX_CYCLES * UNBRAID_MAX_CYCLES];
    for (size_t i = 0; i < hearts->count; i++) {
        ub_mean_beat(&hearts->heart[i].waveform, &hearts->heart[i].track, half, mean);
        for (size_t k = 0; k < n; k++) {
            gains[i * n + k] = kinship(&hearts->heart[i], mean, &known[k]);
        }
    }
    int source_of[UNBRAID_MAX_CYCLES];
    UB_TRY(hearts->count > 0 ? ub_assign(hearts->count, n, gains, source_of, NULL) : UNBRAID_OK);
    for (size_t i = 0; i < hearts->count; i++) {
        of_source[source_of[i]] = &hearts->heart[i];
    }
    return UNBRAID_OK;
}
