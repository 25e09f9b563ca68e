#include "cyclic/search.h"

#include <stdlib.h>
#include <string.h>

/* What a chain assumes before it has seen the source. */
#define FIRST_VARIABILITY 0.02
#define FIRST_IRREGULARITY 0.02

/* A track with this share of its evidence at one delay from another source is what that left, and
 * one that comes near it is doubted. An unrelated track has about 60 ms over the other's period
 * there, and more when the rates cross. */
#define LOCKED_SHARE 0.6

/* A track that has this share of its evidence again between its beats, or that runs faster than any
 * source may, has picked some cycles of a tremor or a hum. */
#define OSCILLATING_SHARE 0.6

/* A rhythm must score so many nats above its shuffled self, and so many more for each beat, since
 * the search fits noise a little at each. Real hearts reach 2 to 8 a beat. */
#define LEAST_EXCESS 25.0
#define EXCESS_PER_BEAT 0.4

/* Sharp spikes make a score scatter by far more. The excess must be so many times that, too. */
#define LEAST_DEVIATIONS 3.0

/* A third heart is rare, and by then the residual's faintest rhythms show: those of muscles. */
#define EXCESS_PER_BEAT_OF_A_THIRD 1.2

/* With fewer nats a beat than this, a track could not tell a great change of rate or shape from
 * noise, and is not offered one. */
#define CLEAR_PER_BEAT 2.5

/* Two tracks that share this part of their beats would end as one. */
#define SAME_SHARE 0.8

/* Successive halving: so many of the best tracks take so many more steps. */
static const struct {
    size_t tracks, steps, shuffles;
} ROUNDS[] = {{.tracks = 8, .steps = 1, .shuffles = 1},
              {.tracks = 4, .steps = 2, .shuffles = 1},
              {.tracks = 3, .steps = 4, .shuffles = 3}};

typedef struct {
    ub_beat_track track;
    double excess; /* over the shuffled score and what is asked of a source */
    bool settled;  /* the last step changed the score by little */
    bool oscillates;
} rival;

typedef struct {
    const ub_beat_search *search;
    const ub_starts *starts;
    ub_matcher *matchers; /* one for each worker */
    rival rivals[UB_MOST_STARTS + 1];
    ub_beat_track spare;
    size_t count, round;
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
    ub_match_beats(matcher, track, wide, follower);
    ub_follow_beats(follower, wide, track);
    ub_learn_rhythm(track);
}

/* 0 for a track that is unrelated to the other sources, and from 1 on for what one of them left. */
static double locking(const ub_background *background, const ub_beat_track *track) {
    double share = 0;
    for (size_t k = 0; k < background->other_count; k++) {
        share = fmax(share, ub_locked_share(track, background->others[k]));
    }
    return pow(share / LOCKED_SHARE, 2);
}

static bool is_oscillating(const ub_follower *follower, const ub_beat_track *track) {
    return ub_share_between_beats(&follower->evidence, track) > OSCILLATING_SHARE ||
           track->rhythm.period <= UB_SHORTEST_PERIOD;
}

static void advance_track(void *context, size_t index, size_t worker) {
    contest *self = context;
    rival *one = &self->rivals[index];
    ub_beat_track *track = &one->track;
    ub_follower *follower = &self->search->followers[worker];
    const ub_matcher *matcher = &self->matchers[worker];
    if (one->settled && one->excess > LEAST_EXCESS) {
        return;
    }
    for (size_t i = 0; i < ROUNDS[self->round].steps && (i == 0 || !one->settled); i++) {
        const double before = track->score;
        /* A start may have caught any wave of the beat. */
        ub_centre_beats(&matcher->background->whitening.innovations, track->rhythm.period / 2,
                        matcher->template, track);
        step(matcher, follower, false, track);
        /* Or every second beat. */
        if (is_oscillating(follower, track) && track->rhythm.period > 2 * UB_SHORTEST_PERIOD) {
            track->rhythm.period /= 2;
            ub_follow_beats(follower, false, track);
            ub_learn_rhythm(track);
        }
        one->settled = self->round > 0 && fabs(track->score - before) < 0.02 * fabs(before);
    }
    one->oscillates = is_oscillating(follower, track);
    const double scatter = ub_score_scatter(follower);
    const double shuffled =
        fmax(ub_shuffled_score(follower, track->rhythm, ROUNDS[self->round].shuffles), 0);
    const double per_beat =
        matcher->background->other_count < 2 ? EXCESS_PER_BEAT : EXCESS_PER_BEAT_OF_A_THIRD;
    one->excess = (track->score - shuffled) * (1 - locking(matcher->background, track)) -
                  fmax(LEAST_EXCESS + per_beat * (double)track->count, LEAST_DEVIATIONS * scatter);
}

static bool is_same(const ub_beat_track *a, const ub_beat_track *b) {
    const double counts = (double)ub_min(a->count, b->count) / (double)ub_max(a->count, b->count);
    return fmin(counts, fmin(ub_locked_share(a, b), ub_locked_share(b, a))) > SAME_SHARE;
}

/* Sources come first, by their score. The rest go by how
 * near they are to being one. */
static int by_merit(const void *a, const void *b) {
    const rival *one = a, *other = b;
    const double first = one->excess >= 0 ? one->track.score : one->excess;
    const double second = other->excess >= 0 ? other->track.score : other->excess;
    return (first < second) - (first > second);
}

static void keep_best(contest *self, size_t most) {
    qsort(self->rivals, self->count, sizeof *self->rivals, by_merit);
    size_t kept = 0;
    for (size_t i = 0; i < self->count && kept < most; i++) {
        const ub_beat_track *track = &self->rivals[i].track;
        bool useful = track->count > 2 && !self->rivals[i].oscillates &&
                      locking(self->search->background, track) < 1;
        for (size_t k = 0; useful && k < kept; k++) {
            useful = !is_same(track, &self->rivals[k].track);
        }
        if (useful) {
            self->rivals[kept++] = self->rivals[i];
        }
    }
    self->count = kept;
}

/* Of two sources, the stronger must be taken out first, or the other's waveform would absorb it. */
static double energy_of(const contest *self, const ub_beat_track *track) {
    const ub_leads *signal = self->search->background->signal;
    const size_t half = ub_samples_in(signal, 2 * UB_QRS_SECONDS);
    float *mean = self->matchers->template;
    ub_mean_beat(signal, track, half, mean);
    return (double)track->count * signal->kernels->dot(signal->rows * (2 * half + 1), mean, mean);
}

static void run(contest *self, ub_beat_track *best) {
    const ub_beat_search *search = self->search;
    ub_parallel(search->pool, self->count, open_track, self);
    for (; self->round < sizeof ROUNDS / sizeof *ROUNDS; self->round++) {
        keep_best(self, ROUNDS[self->round].tracks);
        if (self->round == 0 && search->runner_up->count > 0) {
            self->rivals[self->count] = (rival){.track = self->spare};
            ub_beat_track_copy(&self->rivals[self->count++].track, search->runner_up);
        }
        ub_parallel(search->pool, self->count, advance_track, self);
    }
    keep_best(self, self->count);
    const ub_beat_track *winner = NULL;
    for (size_t i = 0; i < self->count && self->rivals[i].excess > 0; i++) {
        const ub_beat_track *track = &self->rivals[i].track;
        winner =
            winner == NULL || energy_of(self, track) > energy_of(self, winner) ? track : winner;
    }
    search->runner_up->count = 0;
    for (size_t i = 0; i < self->count && self->rivals[i].excess > 0; i++) {
        if (&self->rivals[i].track != winner) {
            ub_beat_track_copy(search->runner_up, &self->rivals[i].track);
        }
    }
    if (winner != NULL && (best->count == 0 || winner->score > best->score)) {
        ub_beat_track_copy(best, winner);
    }
}

unbraid_status ub_search_beats(const ub_beat_search *search, const ub_starts *starts,
                               ub_beat_track *best) {
    const size_t workers = ub_pool_size(search->pool);
    ub_arena arena = {0};
    contest self = {.search = search,
                    .starts = starts,
                    .matchers = UB_NEW(&arena, workers, ub_matcher),
                    .spare = ub_beat_track_create(&arena, &search->background->scores),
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
        step(&matcher, search->followers, track->score > CLEAR_PER_BEAT * (double)track->count,
             track);
    }
    ub_release(&arena);
    return failed ? UNBRAID_NO_MEMORY : UNBRAID_OK;
}
