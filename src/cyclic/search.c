#include "cyclic/search.h"

#include <stdlib.h>
#include <string.h>

/* What a chain assumes before it has seen the source. */
#define FIRST_VARIABILITY 0.02
#define FIRST_IRREGULARITY 0.02

/* A track with this share of its evidence at one delay from another source is what that left. An
 * unrelated one has about 60 ms over the other's period there, and more when the rates cross. */
#define LOCKED_SHARE 0.5

/* A track that has this share of its evidence again between its beats, or that runs faster than any
 * source may, has picked some cycles of a tremor or a hum. */
#define OSCILLATING_SHARE 0.6

/* A rhythm must score this many nats above its shuffled self. See docs/cyclic.md for what noise
 * and real hearts reach. */
#define LEAST_RHYTHM 15.0
#define RHYTHM_PER_BEAT 0.8

/* Two tracks that share this part of their beats would end as one. */
#define SAME_SHARE 0.8

/* Successive halving: so many of the best tracks take so many more steps. */
static const struct {
    size_t tracks, steps;
    bool wide;
} ROUNDS[] = {{8, 1, false}, {4, 2, false}, {2, 3, true}};

typedef struct {
    ub_beat_track track;
    bool settled; /* the last step changed the score by little */
    bool oscillates;
} rival;

typedef struct {
    const ub_beat_search *search;
    const ub_starts *starts;
    ub_matcher *matchers; /* one for each worker */
    rival rivals[UB_MOST_STARTS];
    size_t count, round;
    double rhythms[UB_MOST_STARTS];
} contest;

static void open_track(void *context, size_t index, size_t worker) {
    contest *self = context;
    ub_follower *follower = &self->search->followers[worker];
    const ub_start_point *start = &self->starts->points[index];
    ub_beat_track *track = &self->rivals[index].track;
    track->rhythm = (ub_rhythm){.period = start->period,
                                .variability = FIRST_VARIABILITY,
                                .irregularity = FIRST_IRREGULARITY};
    memcpy(ub_lead(&follower->evidence, 0), start->evidence,
           follower->evidence.samples * sizeof(float));
    ub_follow_beats(follower, false, track);
    ub_learn_rhythm(track);
}

static void step(const ub_matcher *matcher, ub_follower *follower, bool wide,
                 ub_beat_track *track) {
    ub_match_beats(matcher, track, follower);
    ub_follow_beats(follower, wide, track);
    ub_learn_rhythm(track);
}

static void advance_track(void *context, size_t index, size_t worker) {
    contest *self = context;
    rival *one = &self->rivals[index];
    ub_follower *follower = &self->search->followers[worker];
    const bool wide = ROUNDS[self->round].wide;
    if (one->settled && !wide) {
        return;
    }
    /* A start may have caught any wave of the beat. */
    ub_centre_beats(&self->search->background->whitening.innovations, one->track.rhythm.period / 2,
                    self->matchers[worker].template, &one->track);
    for (size_t i = 0; i < ROUNDS[self->round].steps && (i == 0 || !one->settled); i++) {
        const double before = one->track.score;
        step(&self->matchers[worker], follower, wide, &one->track);
        one->settled = self->round > 0 && fabs(one->track.score - before) < 0.01 * fabs(before);
    }
    one->oscillates =
        ub_share_between_beats(&follower->evidence, &one->track) > OSCILLATING_SHARE ||
        one->track.rhythm.period <= UB_SHORTEST_PERIOD;
    if (wide) {
        self->rhythms[index] =
            one->track.score - fmax(ub_shuffled_score(follower, one->track.rhythm), 0);
    }
}

static bool is_left_over(const ub_beat_search *search, const ub_beat_track *track) {
    for (size_t k = 0; k < search->other_count; k++) {
        if (ub_locked_share(track, search->others[k]) > LOCKED_SHARE) {
            return true;
        }
    }
    return false;
}

static bool is_same(const ub_beat_track *a, const ub_beat_track *b) {
    return fmin(ub_locked_share(a, b), ub_locked_share(b, a)) > SAME_SHARE;
}

static int by_score(const void *a, const void *b) {
    const double first = ((const rival *)a)->track.score, second = ((const rival *)b)->track.score;
    return (first < second) - (first > second);
}

static void keep_best(contest *self, size_t most) {
    qsort(self->rivals, self->count, sizeof *self->rivals, by_score);
    size_t kept = 0;
    for (size_t i = 0; i < self->count && kept < most; i++) {
        const ub_beat_track *track = &self->rivals[i].track;
        bool useful =
            track->count > 2 && !self->rivals[i].oscillates && !is_left_over(self->search, track);
        for (size_t k = 0; useful && k < kept; k++) {
            useful = !is_same(track, &self->rivals[k].track);
        }
        if (useful) {
            self->rivals[kept++] = self->rivals[i];
        }
    }
    self->count = kept;
}

static void run(contest *self, ub_beat_track *best) {
    const ub_beat_search *search = self->search;
    ub_parallel(search->pool, self->count, open_track, self);
    for (; self->round < sizeof ROUNDS / sizeof *ROUNDS; self->round++) {
        keep_best(self, ROUNDS[self->round].tracks);
        ub_parallel(search->pool, self->count, advance_track, self);
    }
    for (size_t i = 0; i < self->count; i++) {
        const ub_beat_track *track = &self->rivals[i].track;
        if (self->rhythms[i] > LEAST_RHYTHM + RHYTHM_PER_BEAT * (double)track->count &&
            !self->rivals[i].oscillates && !is_left_over(search, track) &&
            (best->count == 0 || track->score > best->score)) {
            ub_beat_track_copy(best, track);
        }
    }
}

unbraid_status ub_search_beats(const ub_beat_search *search, const ub_starts *starts,
                               ub_beat_track *best) {
    const size_t workers = ub_pool_size(search->pool);
    ub_arena arena = {0};
    contest self = {.search = search,
                    .starts = starts,
                    .matchers = UB_NEW(&arena, workers, ub_matcher),
                    .count = starts->count};
    for (size_t w = 0; self.matchers != NULL && w < workers; w++) {
        self.matchers[w] = ub_matcher_create(&arena, search->background);
    }
    for (size_t i = 0; i < starts->count; i++) {
        self.rivals[i].track = ub_beat_track_create(&arena, &search->background->scores);
    }
    const bool failed = arena.failed;
    if (!failed) {
        run(&self, best);
    }
    ub_release(&arena);
    return failed ? UNBRAID_NO_MEMORY : UNBRAID_OK;
}

unbraid_status ub_refine_beats(const ub_beat_search *search, ub_beat_track *track) {
    ub_arena arena = {0};
    const ub_matcher matcher = ub_matcher_create(&arena, search->background);
    const bool failed = arena.failed;
    if (!failed) {
        step(&matcher, search->followers, true, track);
    }
    ub_release(&arena);
    return failed ? UNBRAID_NO_MEMORY : UNBRAID_OK;
}
