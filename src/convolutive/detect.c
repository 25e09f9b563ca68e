/* Under a matrix, two channels' product x conj(y) in a bin has an imaginary part only where
 * independent sources overlap, and its sign there is a coin toss. A delay or an echo gives it the
 * same sign frame after frame, or, if talkers on opposite sides take turns, the same sign relative
 * to a nearby bin. So these are two sign tests in each bin, on a few frames. */
#include <math.h>

#include "base/fourier.h"
#include "convolutive/convolutive.h"
#include "convolutive/spectra.h"

enum { FRAMES = 160 };
static const double FRAME_SECONDS = 0.024;

/* Bins this far apart have independent phases under a Hann window. */
enum { APART = 4 };

/* What is summed over the frames, in each bin. */
enum { SIGNS, SIGN_COUNT, PRODUCTS, PRODUCT_COUNT, POWER, SQUARED_POWER, TALLIES };

/* A bin is significant beyond 3 standard errors, as 0.3% are by chance. */
static const double LEAST_SCORE = 3;

/* Mixed by a matrix, speech and music reached 2% of the bins. Rooms had 9% and more. */
static const double LEAST_SHARE = 0.05;

/* Steady tones on one clock keep their phases too, so a bin counts only if its power varies more
 * than that of noise, whose mean square is twice its squared mean. */
static const float LEAST_VARIATION = 2.5F;

/* Phases below this many radians are rounding, or a skew that would leave a matrix 40 dB. */
static const float LEAST_PHASE = 0.01F;

typedef struct {
    const unbraid_data *data;
    size_t length, bins;
    ub_fourier *plan;
    double *rows;   /* length x channels */
    float *window;  /* length */
    float *frame;   /* length */
    float *spectra; /* channels x bins x 2 */
    float *signs;   /* bins */
    float *tallies; /* pairs x TALLIES x bins */
} listener;

/* Differences take out an offset, and keep loud low bins from leaking into the others. False if a
 * value is missing, or none changes. The first frame that is heard sets the unit. */
static bool transform(const listener *self, size_t first, double *unit) {
    const size_t channels = self->data->channels;
    ub_data_read(self->data, first, self->length, self->rows);
    double change = 0;
    for (size_t i = channels; i < self->length * channels; i++) {
        change += fabs(self->rows[i] - self->rows[i - channels]);
    }
    if (!(change > 0 && isfinite(change))) {
        return false;
    }
    *unit = *unit > 0 ? *unit : change;
    for (size_t c = 0; c < channels; c++) {
        for (size_t t = 1; t < self->length; t++) {
            const double *value = self->rows + t * channels + c;
            self->frame[t] =
                self->window[t] * (float)((*value - *(value - channels)) * (1 / *unit));
        }
        ub_fourier_forward(self->plan, self->frame, self->spectra + c * self->bins * 2);
    }
    return true;
}

static void tally(size_t bins, const float *restrict x, const float *restrict y,
                  float *restrict signs, float *restrict tallies) {
    for (size_t bin = 0; bin < bins; bin++) {
        const float re = x[2 * bin] * y[2 * bin] + x[2 * bin + 1] * y[2 * bin + 1];
        const float im = x[2 * bin + 1] * y[2 * bin] - x[2 * bin] * y[2 * bin + 1];
        const float least = LEAST_PHASE * fabsf(re);
        const float size = fabsf(re) + fabsf(im);
        signs[bin] = (float)((im > least) - (im < -least));
        tallies[POWER * bins + bin] += size;
        tallies[SQUARED_POWER * bins + bin] += size * size;
    }
    for (size_t bin = 0; bin + APART < bins; bin++) {
        const float product = signs[bin] * signs[bin + APART];
        tallies[SIGNS * bins + bin] += signs[bin];
        tallies[SIGN_COUNT * bins + bin] += fabsf(signs[bin]);
        tallies[PRODUCTS * bins + bin] += product;
        tallies[PRODUCT_COUNT * bins + bin] += fabsf(product);
    }
}

static bool is_significant(float sum, float count) {
    return sum * sum > LEAST_SCORE * LEAST_SCORE * count;
}

/* Bins count by their magnitude, so that an empty band does not. */
static bool is_delayed(size_t bins, size_t frames, const float *tallies) {
    double significant = 0;
    double all = 0;
    for (size_t bin = 1; bin + 1 < bins; bin++) {
        const float *own = tallies + bin;
        const double weight = sqrtf(own[POWER * bins]);
        const bool varies = (float)frames * own[SQUARED_POWER * bins] >
                            LEAST_VARIATION * own[POWER * bins] * own[POWER * bins];
        const bool biased = is_significant(own[SIGNS * bins], own[SIGN_COUNT * bins]) ||
                            is_significant(own[PRODUCTS * bins], own[PRODUCT_COUNT * bins]);
        significant += biased && varies ? weight : 0;
        all += weight;
    }
    return significant > LEAST_SHARE * all;
}

/* Each channel is paired with the next two, so that one dead microphone hides nothing. */
static bool listen(const listener *self) {
    const size_t channels = self->data->channels;
    const size_t frames = ub_min(FRAMES, self->data->samples / self->length);
    const size_t pairs = 2 * channels - 3;
    for (size_t t = 0; t < self->length; t++) {
        self->window[t] = (float)(0.5 - 0.5 * cos(2 * acos(-1) * (double)t / (double)self->length));
    }
    double unit = 0;
    size_t used = 0;
    for (size_t i = 0; i < frames; i++) {
        const bool heard = transform(self, i * (self->data->samples / frames), &unit);
        used += heard;
        for (size_t pair = 0; heard && pair < pairs; pair++) {
            tally(self->bins, self->spectra + pair / 2 * self->bins * 2,
                  self->spectra + (pair / 2 + 1 + pair % 2) * self->bins * 2, self->signs,
                  self->tallies + pair * TALLIES * self->bins);
        }
    }
    bool delays = false;
    for (size_t pair = 0; pair < pairs; pair++) {
        delays |= is_delayed(self->bins, used, self->tallies + pair * TALLIES * self->bins);
    }
    return delays;
}

unbraid_status ub_hears_delays(ub_job *job, const unbraid_data *data, bool *delays) {
    const size_t length = ub_frame_length(FRAME_SECONDS * data->rate);
    const size_t bins = length / 2 + 1;
    ub_arena arena = {0};
    const listener self = {.data = data,
                           .length = length,
                           .bins = bins,
                           .plan = ub_fourier_create(&arena, length, false),
                           .rows = UB_NEW(&arena, length * data->channels, double),
                           .window = UB_NEW(&arena, length, float),
                           .frame = UB_NEW(&arena, length, float),
                           .spectra = UB_NEW(&arena, data->channels * bins * 2, float),
                           .signs = UB_NEW(&arena, bins, float),
                           .tallies = UB_NEW(&arena, 2 * data->channels * TALLIES * bins, float)};
    const bool failed = arena.failed;
    *delays = !failed && data->channels > 1 && listen(&self);
    ub_release(&arena);
    return failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}
