#include "cyclic/excerpt.h"

#include <string.h>

#include "cyclic/mains.h"
#include "prepare/highpass.h"

/* A foetal QRS complex, the sharpest beat, has little above 100 Hz. */
#define BAND_RATE_HZ 250.0

/* Below this lie the artefacts of movement, and little that times a beat. */
#define BAND_FROM_HZ 4.0

/* Two of the longest periods, over which the chain and the filters settle. */
#define OVERLAP_SECONDS 4.0

/* A noiseless heart is constant between beats, but not for longer. */
#define DROPOUT_SECONDS 1.5

enum { READ_VALUES = 1 << 14, RESAMPLER_LOBES = 5 };

ub_span *ub_plan_spans(ub_arena *arena, const unbraid_data *data, size_t *count) {
    const size_t segments = data->segment_lengths != NULL ? data->segments : 1;
    const size_t core = (size_t)(UB_EXCERPT_SECONDS * data->rate);
    const size_t overlap = (size_t)(OVERLAP_SECONDS * data->rate);
    ub_span *spans = UB_NEW(arena, segments + data->samples / core + segments, ub_span);
    *count = 0;
    for (size_t s = 0, start = 0; spans != NULL && s < segments; s++) {
        const size_t length = data->segment_lengths ? data->segment_lengths[s] : data->samples;
        const size_t parts = ub_max((length + core / 2) / core, 1);
        for (size_t i = 0; i < parts && length > 0; i++) {
            const size_t from = i * length / parts, to = (i + 1) * length / parts;
            const size_t first = from - ub_min(from, overlap);
            spans[(*count)++] = (ub_span){.first = start + first,
                                          .samples = ub_min(to + overlap, length) - first,
                                          .core_first = start + from,
                                          .core_end = start + to};
        }
        start += length;
    }
    return spans;
}

/* Each lead's first value is taken off, so that a large offset costs no precision. */
static void read_rows(const unbraid_data *data, ub_span span, bool usable_only, double *rows,
                      double *offsets, const ub_leads *wide) {
    const size_t m = data->channels, chunk = ub_divide_up(READ_VALUES, m);
    const uint8_t *unusable = usable_only && data->unusable ? data->unusable + span.first : NULL;
    for (size_t c = 0; c < m; c++) {
        offsets[c] = NAN;
    }
    for (size_t first = 0; first < span.samples; first += chunk) {
        const size_t count = ub_min(chunk, span.samples - first);
        ub_data_read(data, span.first + first, count, rows);
        for (size_t c = 0; c < m; c++) {
            float *lead = ub_lead(wide, c) + first;
            for (size_t t = 0; t < count && !isfinite(offsets[c]); t++) {
                offsets[c] = rows[t * m + c];
            }
            for (size_t t = 0; t < count; t++) {
                const double value = rows[t * m + c] - offsets[c];
                const bool usable = fabs(value) < 1e30 && !(unusable && unusable[first + t]);
                lead[t] = usable ? (float)value : NAN;
            }
        }
    }
}

static void mark_dropouts(size_t count, size_t least, float *lead) {
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && lead[end] == lead[first]) {
            end++;
        }
        for (size_t t = first; end - first >= least && t < end; t++) {
            lead[t] = NAN;
        }
    }
}

static void bridge_gaps(const ub_excerpt *excerpt, size_t row, size_t factor) {
    const size_t count = excerpt->wide.samples;
    float *lead = ub_lead(&excerpt->wide, row), *seen = ub_lead(&excerpt->seen, row);
    for (size_t t = 0; t < excerpt->seen.samples; t++) {
        seen[t] = 1;
    }
    for (size_t first = 0; first < count; first++) {
        size_t end = first;
        while (end < count && isnan(lead[end])) {
            end++;
        }
        if (end > first) {
            const float after = end < count ? lead[end] : lead[(ptrdiff_t)first - 1];
            const float before = first > 0 ? lead[first - 1] : after;
            for (size_t t = first; t < end; t++) {
                lead[t] =
                    before + (after - before) * (float)(t + 1 - first) / (float)(end + 1 - first);
                seen[(t + factor / 2) / factor] = 0;
            }
            first = end;
        }
    }
}

/* `scratch` holds two rows. */
static void highpass(const ub_leads *leads, size_t row, double hertz, double *scratch) {
    float *lead = ub_lead(leads, row);
    for (size_t t = 0; t < leads->samples; t++) {
        scratch[t] = lead[t];
    }
    ub_highpass(hertz / leads->rate, scratch, leads->samples, scratch + leads->samples);
    for (size_t t = 0; t < leads->samples; t++) {
        lead[t] = (float)scratch[t];
    }
}

/* A Hann-windowed sinc with its cutoff at 0.45 of the lower rate, `fraction` past tap `reach`. */
static void design_resampler(double step, size_t reach, double fraction, float *taps) {
    const double width = fmax(step, 1) / 0.9;
    double sum = 0;
    for (size_t l = 0; l <= 2 * reach; l++) {
        const double distance = (double)l - (double)reach - fraction, x = M_PI * distance / width;
        taps[l] =
            (float)((x != 0 ? sin(x) / x : 1) * (1 + cos(M_PI * distance / (double)(reach + 1))));
        sum += taps[l];
    }
    for (size_t l = 0; l <= 2 * reach; l++) {
        taps[l] /= (float)sum;
    }
}

static void resample(const ub_leads *from, size_t row, size_t reach, float *taps,
                     const ub_leads *to) {
    const double step = from->rate / to->rate;
    float *in = ub_lead(from, row), *out = ub_lead(to, row);
    for (size_t i = 1; i <= reach + 1; i++) {
        *(in - i) = in[0];
        in[from->samples - 1 + i] = in[from->samples - 1];
    }
    double designed = -1;
    for (size_t t = 0; t < to->samples; t++) {
        const double position = fmin((double)t * step, (double)(from->samples - 1));
        const double nearest = round(position);
        if (fabs(position - nearest - designed) > 1e-3) {
            designed = position - nearest;
            design_resampler(step, reach, designed, taps);
        }
        out[t] = from->kernels->dot(2 * reach + 1, in + (size_t)nearest - reach, taps);
    }
}

unbraid_status ub_to_band(const ub_leads *from, const ub_leads *band) {
    const size_t reach = (size_t)ceil(RESAMPLER_LOBES * fmax(from->rate / band->rate, 1));
    ub_arena arena = {0};
    float *taps = UB_NEW(&arena, 2 * reach + 1, float);
    double *scratch = UB_NEW(&arena, 2 * band->samples, double);
    const bool failed = arena.failed;
    for (size_t row = 0; !failed && row < from->rows; row++) {
        resample(from, row, reach, taps, band);
        highpass(band, row, BAND_FROM_HZ, scratch);
    }
    ub_release(&arena);
    return failed ? UNBRAID_NO_MEMORY : UNBRAID_OK;
}

static void scale_row(const ub_leads *leads, size_t row, double factor) {
    float *lead = ub_lead(leads, row);
    for (size_t t = 0; t < leads->samples; t++) {
        lead[t] = (float)(lead[t] * factor);
    }
}

static double mean_magnitude(const ub_leads *leads, size_t row) {
    const float *lead = ub_lead(leads, row);
    double sum = 0;
    for (size_t t = 0; t < leads->samples; t++) {
        sum += fabsf(lead[t]);
    }
    return sum > 0 ? sum / (double)leads->samples : 1;
}

static unbraid_status condition(ub_arena *scratch, const ub_excerpt *excerpt, size_t factor) {
    const ub_leads *wide = &excerpt->wide;
    for (size_t c = 0; c < wide->rows; c++) {
        mark_dropouts(wide->samples, ub_samples_in(wide, DROPOUT_SECONDS), ub_lead(wide, c));
        bridge_gaps(excerpt, c, factor);
        excerpt->scales[c] = mean_magnitude(wide, c);
        scale_row(wide, c, 1 / excerpt->scales[c]);
    }
    UB_TRY(ub_remove_mains(scratch, wide));
    UB_TRY(ub_to_band(wide, &excerpt->band));
    for (size_t c = 0; c < wide->rows; c++) {
        memset(ub_lead(wide, c) - wide->margin, 0, wide->margin * sizeof(float));
        memset(ub_lead(wide, c) + wide->samples, 0, wide->margin * sizeof(float));
        const double size = mean_magnitude(&excerpt->band, c);
        scale_row(wide, c, 1 / size);
        scale_row(&excerpt->band, c, 1 / size);
        excerpt->scales[c] *= size;
    }
    return UNBRAID_OK;
}

unbraid_status ub_excerpt_read(ub_arena *arena, const unbraid_data *data, ub_span span,
                               bool usable_only, ub_excerpt *excerpt) {
    const size_t m = data->channels, factor = ub_max((size_t)(data->rate / BAND_RATE_HZ), 1);
    excerpt->wide = ub_leads_create(arena, m, span.samples, data->rate);
    excerpt->band =
        ub_leads_create(arena, m, ub_divide_up(span.samples, factor), data->rate / (double)factor);
    excerpt->seen = ub_leads_like(arena, &excerpt->band, m);
    excerpt->scales = UB_NEW(arena, m, double);
    ub_arena scratch = {0};
    double *rows = UB_NEW(&scratch, READ_VALUES + m, double);
    unbraid_status status = UNBRAID_NO_MEMORY;
    if (!arena->failed && !scratch.failed) {
        read_rows(data, span, usable_only, rows, excerpt->scales, &excerpt->wide);
        status = condition(&scratch, excerpt, factor);
    }
    ub_release(&scratch);
    return status;
}

typedef struct {
    const ub_leads *leads;
    double hertz;
    double *scratch; /* two rows for each worker */
} filtering;

static void filter_row(void *context, size_t row, size_t worker) {
    const filtering *work = context;
    highpass(work->leads, row, work->hertz, work->scratch + 2 * worker * work->leads->samples);
}

unbraid_status ub_remove_drift(ub_pool *pool, const ub_leads *leads, double hertz) {
    ub_arena arena = {0};
    filtering work = {.leads = leads,
                      .hertz = hertz,
                      .scratch = UB_NEW(&arena, 2 * ub_pool_size(pool) * leads->samples, double)};
    if (arena.failed) {
        return UNBRAID_NO_MEMORY;
    }
    ub_parallel(pool, leads->rows, filter_row, &work);
    ub_release(&arena);
    return UNBRAID_OK;
}
