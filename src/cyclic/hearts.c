#include "cyclic/hearts.h"

#include <stdlib.h>

#include "cyclic/ectopic.h"
#include "cyclic/search.h"

/* A known source that is sure of this part of its beats needs no blind search. */
#define WELL_FOLLOWED 0.9

/* A rhythm that lasts for less of an excerpt is a burst, as of chewing or a tremor. */
#define LEAST_COVERAGE 0.2

/* Drift is what lies below this part of the slowest heart's rate. The high-pass then keeps 99% of
 * that heart's first harmonic. */
#define DRIFT_BELOW_RATE 0.55

enum { MOST_MERGES = 3 };

typedef struct {
    ub_arena *arena;
    const ub_excerpt *excerpt;
    ub_heart_request request;
    ub_hearts *hearts;
    ub_follower *followers;
    const ub_beat_track *others[UNBRAID_MAX_CYCLES];
    ub_background background;
    ub_beat_track runner_up;
    bool grown;
} analysis;

/* Prepares a search of the residual, in which heart `index` is, and the others are not. */
static unbraid_status prepare(analysis *self, ub_arena *scratch, size_t index,
                              ub_beat_search *search) {
    size_t count = 0;
    *search = (ub_beat_search){.pool = self->request.pool,
                               .followers = self->followers,
                               .background = &self->background,
                               .runner_up = &self->runner_up};
    for (size_t k = 0; k < self->hearts->count; k++) {
        if (k != index) {
            self->others[count++] = &self->hearts->heart[k].track;
        }
    }
    return ub_background_fit(scratch, &self->excerpt->band, &self->excerpt->seen, self->others,
                             count, &self->background);
}

/* Times the beats by their peak, and keeps those that the data bear out. */
static unbraid_status settle(const analysis *self, ub_arena *scratch, ub_beat_track *track) {
    const ub_leads *band = &self->excerpt->band;
    float *mean = UB_NEW(scratch, ub_centring_floats(band), float);
    if (mean == NULL) {
        return UNBRAID_NO_MEMORY;
    }
    /* The whitened leads show a faint complex surely, and the plain ones where its peak is. */
    ub_centre_beats(&self->background.whitening.innovations, UB_QRS_SECONDS, mean, track);
    ub_centre_beats(band, UB_QRS_SECONDS, mean, track);
    ub_drop_unsupported(track, &self->excerpt->seen);
    return UNBRAID_OK;
}

/* Takes the heart's waveform out of the residual. */
static unbraid_status take_out(const analysis *self, ub_heart *heart) {
    const ub_leads *band = &self->excerpt->band, *seen = &self->excerpt->seen;
    const ub_waveform_task task = {.track = &heart->track,
                                   .factors = &heart->factors,
                                   .seen = seen,
                                   .residual = band,
                                   .waveform = &heart->waveform};
    UB_TRY(ub_add_ectopic_beats(band, self->others, (size_t)(heart - self->hearts->heart),
                                &heart->track));
    ub_shape_factors(&heart->track, &heart->factors);
    UB_TRY(ub_fit_waveform(self->request.pool, &task));
    UB_TRY(ub_add_variation(band, seen, &heart->track, &heart->factors));
    ub_leads_add(band, 1, &heart->waveform);
    UB_TRY(ub_fit_waveform(self->request.pool, &task));
    heart->power = 0;
    for (size_t row = 0; row < band->rows; row++) {
        heart->power += band->kernels->dot(band->samples, ub_lead(&heart->waveform, row),
                                           ub_lead(&heart->waveform, row));
    }
    return UNBRAID_OK;
}

/* The part of the time with any lead present in which the track is sure of its beats. */
static double coverage(const ub_beat_track *track, const ub_leads *seen) {
    double sure = 0, present = 1;
    for (size_t j = 0; j < track->count; j++) {
        sure += track->beats[j].confidence;
    }
    for (size_t row = 0; row < seen->rows; row++) {
        present = fmax(present,
                       seen->kernels->dot(seen->samples, ub_lead(seen, row), ub_lead(seen, row)));
    }
    return sure * track->rhythm.period * seen->rate / present;
}

/* A foetus that turns is found once for each of its shapes. Returns whether the track was such a
 * part of a heart, and has been added to it. */
static bool merge_with_any(const analysis *self, const ub_beat_track *track) {
    for (size_t k = 0; k < self->hearts->count; k++) {
        if (ub_merge_tracks(&self->hearts->heart[k].track, track,
                            ub_beat_track_capacity(&self->excerpt->band))) {
            return true;
        }
    }
    return false;
}

/* Adds a heart, or a part of one, if there is another. Sets `grown` to tell. */
static unbraid_status seek(analysis *self, ub_arena *scratch, size_t index) {
    const ub_leads *band = &self->excerpt->band;
    ub_heart *heart = &self->hearts->heart[index];
    *heart = (ub_heart){.track = ub_beat_track_create(self->arena, band),
                        .factors.values = UB_NEW(
                            self->arena, UB_MOST_FACTORS * ub_beat_track_capacity(band), double),
                        .waveform = ub_leads_like(self->arena, band, band->rows)};
    if (self->arena->failed) {
        return UNBRAID_NO_MEMORY;
    }
    ub_beat_search search;
    UB_TRY(prepare(self, scratch, index, &search));
    if (self->request.known != NULL && index < self->request.most) {
        const ub_known_heart *known = &self->request.known[index];
        ub_starts starts = {0};
        UB_TRY(
            ub_add_known_starts(scratch, &self->background, &known->beat, known->period, &starts));
        UB_TRY(ub_search_beats(&search, &starts, &heart->track));
    }
    if (coverage(&heart->track, &self->excerpt->seen) < WELL_FOLLOWED) {
        ub_starts starts = {0};
        for (size_t k = 0; self->request.known != NULL && k < self->request.most; k++) {
            const ub_known_heart *known = &self->request.known[k];
            UB_TRY(k != index ? ub_add_known_starts(scratch, &self->background, &known->beat,
                                                    known->period, &starts)
                              : UNBRAID_OK);
        }
        UB_TRY(ub_add_blind_starts(scratch, &self->background, &starts));
        UB_TRY(ub_search_beats(&search, &starts, &heart->track));
    }
    self->grown = false;
    if (heart->track.count == 0) {
        return UNBRAID_OK;
    }
    UB_TRY(ub_refine_beats(&search, &heart->track));
    UB_TRY(settle(self, scratch, &heart->track));
    self->grown = merge_with_any(self, &heart->track);
    if (self->grown || index == self->request.most ||
        coverage(&heart->track, &self->excerpt->seen) < LEAST_COVERAGE) {
        return UNBRAID_OK;
    }
    self->grown = true;
    self->hearts->count++;
    return take_out(self, heart);
}

static unbraid_status refit(analysis *self, ub_arena *scratch, size_t index) {
    ub_heart *heart = &self->hearts->heart[index];
    ub_leads_add(&self->excerpt->band, 1, &heart->waveform);
    ub_beat_search search;
    UB_TRY(prepare(self, scratch, index, &search));
    UB_TRY(ub_refine_beats(&search, &heart->track));
    UB_TRY(settle(self, scratch, &heart->track));
    return take_out(self, heart);
}

static unbraid_status with_scratch(unbraid_status (*task)(analysis *, ub_arena *, size_t),
                                   analysis *self, size_t index) {
    ub_arena scratch = {0};
    const unbraid_status status = task(self, &scratch, index);
    ub_release(&scratch);
    return status;
}

static int by_power(const void *a, const void *b) {
    const double first = ((const ub_heart *)a)->power, second = ((const ub_heart *)b)->power;
    return (first < second) - (first > second);
}

static bool is_any_wanting(const analysis *self) {
    bool wanting = self->hearts->count < self->request.most;
    for (size_t k = 0; k < self->hearts->count; k++) {
        wanting |= coverage(&self->hearts->heart[k].track, &self->excerpt->seen) < WELL_FOLLOWED;
    }
    return wanting;
}

static unbraid_status find_all(analysis *self) {
    ub_hearts *hearts = self->hearts;
    self->grown = true;
    for (size_t turn = 0;
         turn < self->request.most + MOST_MERGES && self->grown && is_any_wanting(self); turn++) {
        UB_TRY(with_scratch(seek, self, hearts->count));
        qsort(hearts->heart, hearts->count, sizeof *hearts->heart, by_power);
        for (size_t k = 0; turn > 0 && self->grown && k < hearts->count; k++) {
            UB_TRY(with_scratch(refit, self, k));
        }
    }
    qsort(hearts->heart, hearts->count, sizeof *hearts->heart, by_power);
    while (hearts->count > 0 && hearts->heart[hearts->count - 1].track.count == 0) {
        hearts->count--;
    }
    return UNBRAID_OK;
}

unbraid_status ub_find_hearts(ub_arena *arena, const ub_excerpt *excerpt, ub_heart_request request,
                              ub_hearts *hearts) {
    const size_t workers = ub_pool_size(request.pool);
    ub_arena scratch = {0};
    analysis self = {.arena = arena,
                     .excerpt = excerpt,
                     .request = request,
                     .hearts = hearts,
                     .followers = UB_NEW(&scratch, workers, ub_follower),
                     .runner_up = ub_beat_track_create(&scratch, &excerpt->band)};
    for (size_t w = 0; self.followers != NULL && w < workers; w++) {
        self.followers[w] = ub_follower_create(&scratch, &excerpt->band);
    }
    hearts->count = 0;
    const unbraid_status status = scratch.failed ? UNBRAID_NO_MEMORY : find_all(&self);
    ub_release(&scratch);
    return status;
}

/* The weaker hearts blur the mean of the first, so that one is fitted again without them. */
unbraid_status ub_hearts_widen(ub_arena *arena, ub_pool *pool, const ub_excerpt *excerpt,
                               ub_hearts *hearts) {
    const ub_leads *wide = &excerpt->wide;
    double longest = UB_SHORTEST_PERIOD;
    for (size_t k = 0; k < hearts->count; k++) {
        longest = fmax(longest, hearts->heart[k].track.rhythm.period);
    }
    UB_TRY(ub_remove_drift(pool, wide, DRIFT_BELOW_RATE / longest));
    for (size_t turn = 0; turn < hearts->count + (hearts->count > 1); turn++) {
        ub_heart *heart = &hearts->heart[turn % hearts->count];
        if (turn < hearts->count) {
            heart->waveform = ub_leads_like(arena, wide, wide->rows);
            heart->mean = UB_NEW(
                arena, wide->rows * ub_extent_of(heart->track.rhythm.period, wide->rate).length,
                float);
        } else {
            ub_leads_add(wide, 1, &heart->waveform);
        }
        const ub_waveform_task task = {.track = &heart->track,
                                       .factors = &heart->factors,
                                       .seen = &excerpt->seen,
                                       .residual = wide,
                                       .waveform = &heart->waveform,
                                       .has_baseline = true,
                                       .mean = heart->mean};
        UB_TRY(arena->failed ? UNBRAID_NO_MEMORY : ub_fit_waveform(pool, &task));
    }
    return UNBRAID_OK;
}
