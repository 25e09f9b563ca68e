#include "cyclic/match.h"

#include <string.h>

/* The template reaches this part of the period to either side of a beat, within these seconds. */
#define REACH_PERIODS 0.16
#define LEAST_REACH_SECONDS 0.06
#define MOST_REACH_SECONDS 0.16

/* A piece's weight in another's template falls by e over this time, down to a floor. */
#define MEMORY_SECONDS 15.0
#define FAR_WEIGHT 0.15

/* A beat may also follow just the few seconds before or after its piece, at a cost in nats. */
#define SHORT_MEMORY_SECONDS 4.0
#define SHORT_MEMORY_COST 2.5F

/* Breathing changes a beat's amplitude by up to about a third. */
#define AMPLITUDE_VARIANCE 0.09F

/* Without a bound, any small wave of a similar shape would count as a beat where noise is low. */
#define LEAST_AMPLITUDE 0.4F

/* With this many pieces, a template lacks a twentieth of the beats. */
enum { PIECES = 20 };

static size_t longest(const ub_leads *leads) {
    return 2 * ub_samples_in(leads, MOST_REACH_SECONDS) + 1;
}

ub_matcher ub_matcher_create(ub_arena *arena, const ub_background *background) {
    const size_t length = longest(&background->scores), size = background->scores.rows * length;
    return (ub_matcher){.background = background,
                        .sums = UB_NEW(arena, (PIECES + 1) * size, float),
                        .weights = UB_NEW(arena, 2 * PIECES, double),
                        .template = UB_NEW(arena, ub_centring_floats(&background->scores), float),
                        .taper = UB_NEW(arena, length, float),
                        .profile = UB_NEW(arena, length + 2 * UB_MOST_REACH, float)};
}

/* In whole blocks of the background. */
static size_t piece_samples(const ub_background *background) {
    return background->block * ub_divide_up(background->level.samples, PIECES);
}

static void sum_beats(const ub_matcher *self, const ub_beat_track *track, size_t half) {
    const ub_background *background = self->background;
    const ub_leads *errors = &background->whitening.innovations;
    const size_t length = 2 * half + 1, size = errors->rows * length;
    memset(self->sums, 0, PIECES * size * sizeof *self->sums);
    memset(self->weights, 0, 2 * PIECES * sizeof *self->weights);
    for (size_t j = 0; j < track->count; j++) {
        const ub_beat_event *beat = &track->beats[j];
        const size_t sample = ub_sample_near(errors, beat->time),
                     piece = sample / piece_samples(background);
        const float level = ub_level_at(background, beat->time);
        const float weight =
            beat->shape == 0 ? beat->confidence * ub_lead(&background->weights, 0)[sample] / level
                             : 0;
        for (size_t row = 0; row < errors->rows; row++) {
            ub_lead_gather(errors, row, beat->time * errors->rate - (double)half, length,
                           self->template);
            errors->kernels->filter(length, self->template, 1, &weight,
                                    self->sums + piece * size + row * length);
        }
        self->weights[2 * piece] += weight;
        self->weights[2 * piece + 1] += weight * weight * level;
    }
}

/* Sets the template to a mean of the pieces, and returns the power of the noise at each lag. */
static double mix_pieces(const ub_matcher *self, const double *shares, size_t length) {
    const ub_leads *leads = &self->background->scores;
    const size_t size = leads->rows * length;
    double total = 1e-20, noise = 0;
    for (size_t i = 0; i < PIECES; i++) {
        total += shares[i] * self->weights[2 * i];
        noise += shares[i] * shares[i] * self->weights[2 * i + 1];
    }
    memset(self->template, 0, size * sizeof *self->template);
    for (size_t i = 0; i < PIECES; i++) {
        const float share = self->weights[2 * i] > 0 ? (float)(shares[i] / total) : 0;
        leads->kernels->filter(size, self->sums + i * size, 1, &share, self->template);
    }
    return noise / (total * total);
}

/* Fills `profile` with the template's power at each lag, and returns its sum. */
static float power_by_lag(const ub_matcher *self, size_t length, float *profile) {
    const ub_leads *leads = &self->background->scores;
    memset(profile, 0, length * sizeof *profile);
    for (size_t row = 0; row < leads->rows; row++) {
        const float *template = self->template + row * length;
        leads->kernels->add_product(length, template, template, profile);
    }
    return leads->kernels->dot(leads->rows * length, self->template, self->template);
}

/* Wiener's gain at each lag, so that a narrow beat is not matched with the noise beside it. */
static void find_taper(const ub_matcher *self, size_t length) {
    const ub_leads *leads = &self->background->scores;
    double shares[PIECES];
    for (size_t i = 0; i < PIECES; i++) {
        shares[i] = 1;
    }
    const float noise = (float)mix_pieces(self, shares, length);
    memset(self->profile, 0, (length + 2 * UB_MOST_REACH) * sizeof *self->profile);
    power_by_lag(self, length, self->profile + UB_MOST_REACH);
    ub_smooth_row(leads->kernels, length, self->profile + UB_MOST_REACH,
                  ub_samples_in(leads, 0.012), self->taper);
    for (size_t l = 0; l < length; l++) {
        self->taper[l] = self->taper[l] > noise ? 1 - noise / self->taper[l] : 0;
    }
}

typedef enum { BOTH_SIDES, PAST, FUTURE } memory;

static void make_template(const ub_matcher *self, size_t piece, memory side, size_t length) {
    const ub_leads *leads = &self->background->scores;
    const double seconds = (double)piece_samples(self->background) / leads->rate;
    double shares[PIECES];
    for (size_t i = 0; i < PIECES; i++) {
        const double distance = fabs((double)i - (double)piece) * seconds;
        if (side == BOTH_SIDES) {
            shares[i] = i != piece ? FAR_WEIGHT + exp(-distance / MEMORY_SECONDS) : 0;
        } else {
            shares[i] =
                (side == PAST ? i < piece : i > piece) ? exp(-distance / SHORT_MEMORY_SECONDS) : 0;
        }
    }
    mix_pieces(self, shares, length);
    for (size_t i = 0; i < leads->rows * length; i += length) {
        for (size_t l = 0; l < length; l++) {
            self->template[i + l] *= self->taper[l];
        }
    }
}

/* trace(precision x template template') in each block, as if the precision held for its length. */
static void block_information(const ub_matcher *self, size_t length, ptrdiff_t block, size_t count,
                              float *information) {
    const ub_leads *precision = &self->background->precision, *leads = &self->background->scores;
    memset(information, 0, count * sizeof *information);
    for (size_t i = 0; i < leads->rows; i++) {
        const size_t first = i - i % UB_GROUP_LEADS;
        for (size_t k = first; k <= i; k++) {
            const float moment =
                (k < i ? 2.0F : 1.0F) * leads->kernels->dot(length, self->template + i * length,
                                                            self->template + k * length);
            leads->kernels->filter(count,
                                   ub_lead(precision, i * UB_GROUP_LEADS + k - first) + block, 1,
                                   &moment, information);
        }
    }
}

/* Adds the piece's scores u = template' precision x, and the information q that is their variance.
 */
static void match_piece(const ub_matcher *self, size_t first, size_t half,
                        const ub_follower *follower, float *evidence) {
    const ub_background *background = self->background;
    const ub_leads *scores = &background->scores;
    const size_t length = 2 * half + 1, block = background->block;
    const size_t count = ub_min(piece_samples(background), scores->samples - first);
    for (size_t row = 0; row < scores->rows; row++) {
        scores->kernels->filter(count, ub_lead(scores, row) + first - half, length,
                                self->template + row * length, evidence + first);
    }
    const size_t before = ub_divide_up(half, block),
                 blocks = ub_divide_up(count, block) + 2 * before;
    float *by_block = ub_lead(&follower->scratch, 1), *by_sample = ub_lead(&follower->scratch, 2);
    block_information(self, length, (ptrdiff_t)(first / block) - (ptrdiff_t)before, blocks,
                      by_block);
    const float total = power_by_lag(self, length, self->profile) + 1e-20F;
    const float *weights = ub_lead(&background->weights, 0) + first - before * block;
    for (size_t b = 0; b < blocks; b++) {
        const float information = by_block[b] / total;
        for (size_t t = b * block; t < (b + 1) * block; t++) {
            by_sample[t] = information * weights[t];
        }
    }
    scores->kernels->filter(count, by_sample + before * block - half, length, self->profile,
                            ub_lead(&follower->scratch, 0) + first);
}

/* `evidence` is zero, or a row of the follower's scratch. */
static void match_all(const ub_matcher *self, memory side, size_t half, const ub_follower *follower,
                      float *evidence) {
    const ub_leads *leads = &self->background->scores;
    const size_t step = piece_samples(self->background);
    ub_leads_clear(&follower->scratch);
    for (size_t first = 0; first < leads->samples; first += step) {
        make_template(self, first / step, side, 2 * half + 1);
        match_piece(self, first, half, follower, evidence);
    }
    leads->kernels->log_ratios(leads->samples, AMPLITUDE_VARIANCE, LEAST_AMPLITUDE,
                               ub_lead(&follower->scratch, 0), evidence);
}

void ub_match_beats(const ub_matcher *matcher, const ub_beat_track *track, bool changing,
                    const ub_follower *follower) {
    const ub_leads *leads = &matcher->background->scores;
    const size_t half =
        ub_samples_in(leads, fmin(fmax(REACH_PERIODS * track->rhythm.period, LEAST_REACH_SECONDS),
                                  MOST_REACH_SECONDS));
    sum_beats(matcher, track, half);
    find_taper(matcher, 2 * half + 1);
    float *evidence = ub_lead(&follower->evidence, 0), *other = ub_lead(&follower->scratch, 3);
    ub_leads_clear(&follower->evidence);
    match_all(matcher, BOTH_SIDES, half, follower, evidence);
    for (memory side = PAST; changing && side <= FUTURE; side++) {
        match_all(matcher, side, half, follower, other);
        const float cost = SHORT_MEMORY_COST;
        for (size_t t = 0; t < leads->samples; t++) {
            evidence[t] = other[t] - cost > evidence[t] ? other[t] - cost : evidence[t];
        }
    }
}
