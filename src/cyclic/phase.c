#include "cyclic/phase.h"

/* A mean is robust to values capped at this multiple of their usual size. */
#define CAP 25.0F

#define SMOOTHING_SECONDS 0.008

void ub_discount_by_phase(const ub_leads *leads, size_t first, size_t count,
                          const ub_beat_track *other, const ub_leads *work, float *weights) {
    const size_t half = ub_samples_in(leads, other->rhythm.period / 2), length = 2 * half + 1;
    float *power = ub_lead(work, 0), *profile = ub_lead(work, 1), *smooth = ub_lead(work, 2);
    ub_leads_clear(work);
    for (size_t row = first; row < first + count; row++) {
        leads->kernels->add_product(leads->samples, ub_lead(leads, row), ub_lead(leads, row),
                                    power);
    }
    for (size_t j = 0; j < other->count; j++) {
        const float *near = power + ub_sample_near(leads, other->beats[j].time) - half;
        float sum = 1e-20F;
        for (size_t l = 0; l < length; l++) {
            sum += sqrtf(near[l]);
        }
        /* The mean magnitude, which the errors themselves raise less than they would the power. */
        const float scale = powf((float)length / sum, 2);
        for (size_t l = 0; l < length; l++) {
            profile[l] += near[l] * scale < CAP ? near[l] * scale : CAP;
        }
    }
    ub_smooth_row(leads->kernels, length, profile, ub_samples_in(leads, SMOOTHING_SECONDS), smooth);
    const float usual = (float)ub_median_magnitude(length, smooth);
    for (size_t j = 0; j < other->count; j++) {
        float *near = weights + ub_sample_near(leads, other->beats[j].time) - half;
        for (size_t l = 0; l < length; l++) {
            near[l] *= smooth[l] > usual ? usual / smooth[l] : 1;
        }
    }
}
