#include "artefacts/activity.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/order.h"
#include "chain/chain.h"

/* Two states for the background, which waxes and wanes, one for an event's flanks, and one for its
 * peak. They start at these quantiles of the frames' loudness. */
enum { STATES = 4 };
static const double FIRST_QUANTILES[STATES - 1] = {0.6, 0.85, 0.96};

/* The baseline and the states depend on each other, and settle within these rounds. */
enum { ROUNDS = 6, STEPS_PER_ROUND = 5 };

/* A state is active from this ratio of variances on. The brain's own rhythms part into states two
 * to four times apart. */
static const double LEAST_CONTRAST = 8;

/* The quiet state is the one that holds this quantile of the frames, by power. */
static const double QUIET_QUANTILE = 0.2;

/* Hz. Eyes show in the bands below this, and muscles in those above. */
static const double SLOW_OR_FAST = 20;

/* Hz. The baseline follows what is slower. */
static const double BASELINE_CORNER = 1;

/* The independent values that a band counts for in a frame, at most. A recording's top bands are
 * often nearly empty, and must not outvote the others. */
static const double MOST_VALUES = 4;

/* Keeps a constant source's variances, and their ratios, within range. */
static const double LEAST_VARIANCE = 1e-100;

enum { MOST_BANDS = 64 };

unbraid_activity ub_activity_create(ub_arena *arena, double rate) {
    const size_t bands = ub_band_count(rate);
    return (unbraid_activity){
        .rate = rate,
        .chain = {STATES, UB_NEW(arena, STATES, double), UB_NEW(arena, STATES * STATES, double)},
        .bands = bands,
        .variances = UB_NEW(arena, STATES * bands, double)};
}

bool ub_activity_suits(const unbraid_activity *activity, double rate) {
    return activity->chain.states > 0 && activity->bands == ub_band_count(rate) &&
           fabs(activity->rate / rate - 1) < 0.01;
}

ub_track ub_track_create(ub_arena *arena, const ub_trace *trace, unbraid_label_kind kind) {
    const ub_frames frames = ub_frames_create(arena, trace);
    const size_t count = frames.count;
    const ub_track track = {.frames = frames,
                            .kind = kind,
                            .powers = UB_NEW(arena, frames.bands * count, double),
                            .levels = UB_NEW(arena, count, double),
                            .baseline = UB_NEW(arena, count, double),
                            .gains = UB_NEW(arena, frames.bands * count, double),
                            .active = UB_NEW(arena, count, uint8_t)};
    ub_arena scratch = {0};
    double *rows[] = {UB_COPY(&scratch, trace->values, trace->samples, double),
                      UB_NEW(&scratch, trace->samples, double)};
    arena->failed |= scratch.failed;
    for (size_t j = 0; !arena->failed && j < frames.bands; j++) {
        const bool last = j + 1 == frames.bands;
        if (!last) {
            ub_split_band(&frames, j, rows[j % 2], rows[1 - j % 2]);
        }
        ub_frame_means(&frames, rows[j % 2], !last, last ? track.levels : track.powers + j * count);
    }
    ub_release(&scratch);
    return track;
}

/* ---- What the states mean ---- */

static bool tells(const ub_track *track, size_t band) {
    const bool slow = ub_band_top(&track->frames, band) <= SLOW_OR_FAST;
    return track->kind == UNBRAID_LABEL_EYES ? slow : track->kind != UNBRAID_LABEL_MUSCLE || !slow;
}

/* The chain's initial probabilities are its states' shares of the time. */
static size_t quiet_state(const ub_track *track, const unbraid_activity *activity) {
    double powers[UNBRAID_MAX_STATES] = {0};
    for (size_t i = 0; i < activity->chain.states * activity->bands; i++) {
        powers[i / activity->bands] +=
            tells(track, i % activity->bands) ? activity->variances[i] : 0;
    }
    size_t quiet = 0;
    double least = INFINITY;
    for (size_t k = 0; k < activity->chain.states; k++) {
        double share = 0;
        for (size_t other = 0; other < activity->chain.states; other++) {
            share += powers[other] <= powers[k] ? activity->chain.initial[other] : 0;
        }
        if (share >= QUIET_QUANTILE && powers[k] < least) {
            quiet = k;
            least = powers[k];
        }
    }
    return quiet;
}

/* Flags the active states, and fills `background` (bands) with the others' mean variances. */
static bool sort_states(const ub_track *track, const unbraid_activity *activity, bool *active,
                        double *background) {
    const size_t bands = activity->bands;
    const double *quiet = activity->variances + quiet_state(track, activity) * bands;
    double share = 0;
    bool any = false;
    memset(background, 0, bands * sizeof *background);
    for (size_t k = 0; k < activity->chain.states; k++) {
        const double *variances = activity->variances + k * bands;
        active[k] = false;
        for (size_t j = 0; j < bands; j++) {
            active[k] |= tells(track, j) && variances[j] > LEAST_CONTRAST * quiet[j];
        }
        const double weight = active[k] ? 0 : activity->chain.initial[k];
        ub_add_scaled(bands, weight, variances, background);
        share += weight;
        any |= active[k];
    }
    ub_scale(bands, 1 / share, background);
    return any;
}

bool ub_track_pauses(const ub_track *track, const unbraid_activity *activity) {
    bool active[UNBRAID_MAX_STATES];
    double background[MOST_BANDS];
    return sort_states(track, activity, active, background);
}

/* ---- Inference ---- */

typedef struct {
    ub_track *track;
    ub_timeline timeline;
    size_t width;      /* the timeline's */
    uint32_t *places;  /* frames: where each lies in it, which would take a division each time */
    float *posteriors; /* states x width */
    double *spare;     /* 2 x frames */
    unbraid_error *error;
} inference;

static float *posterior(const inference *work, size_t state, size_t frame) {
    return work->posteriors + state * work->width + work->places[frame];
}

/* Whittaker's smoother of first order, by Thomas's algorithm: a random walk seen only in the frames
 * where the last band is kept, and so a straight line across the others. */
static void fit_baseline(const inference *work) {
    const ub_track *track = work->track;
    const ub_frames *frames = &track->frames;
    const size_t last = (frames->bands - 1) * frames->count;
    const double stiffness = pow(frames->rate / (2 * M_PI * BASELINE_CORNER), 2);
    double *pull = work->spare;
    for (size_t f = 0; f < frames->count; f++) {
        /* A run with no quiet frame still needs a level. */
        const double weight = track->gains[last + f] > 0.5 ? 1e-6 : 1;
        const double after = frames->starts[f + 1] ? 0 : stiffness;
        const bool linked = !frames->starts[f];
        const double pivot = weight + after + (linked ? stiffness * (1 - pull[f - 1]) : 0);
        pull[f] = after / pivot;
        track->baseline[f] =
            (weight * track->levels[f] + (linked ? stiffness * track->baseline[f - 1] : 0)) / pivot;
    }
    for (size_t f = frames->count; f-- > 0;) {
        track->baseline[f] += frames->starts[f + 1] ? 0 : pull[f] * track->baseline[f + 1];
        track->powers[last + f] = pow(track->levels[f] - track->baseline[f], 2);
    }
}

/* Sets the posteriors to each state's log2-likelihood less the best one's, since only those
 * differences fit in a float. A tile of frames stays in the first-level cache. */
static void emit(const inference *work, const unbraid_activity *activity) {
    enum { TILE = 128 };
    const ub_frames *frames = &work->track->frames;
    const size_t states = activity->chain.states, bands = frames->bands;
    double slopes[UNBRAID_MAX_STATES][MOST_BANDS], constants[UNBRAID_MAX_STATES] = {0};
    for (size_t k = 0; k < states; k++) {
        for (size_t j = 0; j < bands; j++) {
            const double weight = -fmin(ub_band_values(frames, j), MOST_VALUES) / (2 * M_LN2);
            slopes[k][j] = weight / activity->variances[k * bands + j];
            constants[k] += weight * log(activity->variances[k * bands + j]);
        }
    }
    for (size_t first = 0; first < frames->count; first += TILE) {
        const size_t count = ub_min(TILE, frames->count - first);
        double bits[UNBRAID_MAX_STATES][TILE], best[TILE];
        for (size_t k = 0; k < states; k++) {
            memset(bits[k], 0, sizeof bits[k]);
            for (size_t j = 0; j < bands; j++) {
                ub_add_scaled(count, slopes[k][j], work->track->powers + j * frames->count + first,
                              bits[k]);
            }
            for (size_t f = 0; f < count; f++) {
                bits[k][f] += constants[k];
                best[f] = k == 0 || bits[k][f] > best[f] ? bits[k][f] : best[f];
            }
        }
        for (size_t k = 0; k < states; k++) {
            for (size_t f = 0; f < count; f++) {
                const double below = bits[k][f] - best[f];
                *posterior(work, k, first + f) = (float)(below > -1000 ? below : -1000);
            }
        }
    }
}

static unbraid_status expect(const inference *work, const unbraid_activity *activity,
                             double *counts) {
    emit(work, activity);
    double log_likelihood = 0;
    const ub_chain_problem problem = {
        .timeline = &work->timeline, .chain = &activity->chain, .error = work->error};
    return ub_chain_smooth(&problem, work->posteriors, counts, &log_likelihood);
}

/* `transitions` are expected counts. A tenth of a count keeps every state within reach. */
static void maximise(const inference *work, const double *transitions, unbraid_activity *activity) {
    const ub_frames *frames = &work->track->frames;
    for (size_t k = 0; k < STATES; k++) {
        double visits = 0;
        for (size_t f = 0; f < frames->count; f++) {
            visits += work->spare[f] = *posterior(work, k, f) + 1e-12;
        }
        activity->chain.initial[k] = visits;
        for (size_t j = 0; j < frames->bands; j++) {
            const double sum =
                ub_dot(frames->count, work->spare, work->track->powers + j * frames->count);
            activity->variances[k * frames->bands + j] = fmax(sum / visits, LEAST_VARIANCE);
        }
    }
    for (size_t i = 0; i < STATES * STATES; i++) {
        activity->chain.transitions[i] = transitions[i] + 0.1;
    }
    for (size_t k = 0; k <= STATES; k++) {
        double *row =
            k < STATES ? activity->chain.transitions + k * STATES : activity->chain.initial;
        double sum = 0;
        for (size_t next = 0; next < STATES; next++) {
            sum += row[next];
        }
        ub_scale(STATES, 1 / sum, row);
    }
}

/* A frame's loudness is the most that a telling band has over its median, around that frame. */
static void start_states(const inference *work, unbraid_activity *activity) {
    enum { REACH = 2 };
    const ub_frames *frames = &work->track->frames;
    const size_t count = frames->count;
    double *loudness = work->spare;
    double *sorted = work->spare + count;
    memset(loudness, 0, count * sizeof *loudness);
    for (size_t j = 0; j < frames->bands; j++) {
        const double *powers = work->track->powers + j * count;
        memcpy(sorted, powers, count * sizeof *sorted);
        const double median = ub_median(tells(work->track, j) ? count : 0, sorted);
        for (size_t f = 0; tells(work->track, j) && f < count; f++) {
            double sum = 0;
            for (size_t near = f - ub_min(f, REACH); near < ub_min(f + REACH + 1, count); near++) {
                sum += powers[near];
            }
            loudness[f] = fmax(loudness[f], sum / fmax(median, LEAST_VARIANCE));
        }
    }
    memcpy(sorted, loudness, count * sizeof *sorted);
    ub_sort(count, sorted);
    double transitions[STATES * STATES] = {0};
    for (size_t f = 0, before = 0; f < count; f++) {
        size_t k = 0;
        while (k + 1 < STATES &&
               loudness[f] > sorted[(size_t)(FIRST_QUANTILES[k] * (double)count)]) {
            k++;
        }
        *posterior(work, k, f) = 1;
        transitions[before * STATES + k]++;
        before = k;
    }
    maximise(work, transitions, activity);
}

/* Wiener's. Above their edge the eyes' power falls with the square of the frequency, as a step's
 * does. What is left of a small glance there is not worth the rhythms that would go with it, so a
 * faster band must stand out by that square. */
static double gain_of(const ub_track *track, size_t band, double contrast) {
    const double beyond = ub_band_top(&track->frames, band) / UB_EYES_EDGE;
    const double least = track->kind == UNBRAID_LABEL_EYES ? fmax(beyond * beyond, 1) : 1;
    return contrast > least ? 1 - 1 / contrast : 0;
}

static void set_gains(const inference *work, const unbraid_activity *activity) {
    const ub_track *track = work->track;
    const size_t count = track->frames.count;
    bool active[UNBRAID_MAX_STATES];
    double background[MOST_BANDS];
    sort_states(track, activity, active, background);
    for (size_t f = 0; f < count; f++) {
        double chance = 0;
        for (size_t k = 0; k < activity->chain.states; k++) {
            chance += active[k] ? *posterior(work, k, f) : 0;
        }
        track->active[f] = chance > 0.5;
    }
    memset(track->gains, 0, activity->bands * count * sizeof *track->gains);
    for (size_t i = 0; i < activity->chain.states * activity->bands; i++) {
        const size_t k = i / activity->bands;
        const size_t j = i % activity->bands;
        const double gain =
            active[k] ? gain_of(track, j, activity->variances[i] / background[j]) : 0;
        for (size_t f = 0; gain > 0 && f < count; f++) {
            track->gains[j * count + f] += track->active[f] ? gain * *posterior(work, k, f) : 0;
        }
    }
}

/* `learned` is `activity` itself, to fit it; or NULL. */
static unbraid_status infer(inference *work, const unbraid_activity *activity,
                            unbraid_activity *learned) {
    const ub_frames *frames = &work->track->frames;
    memset(work->track->gains, 0, frames->bands * frames->count * sizeof(double));
    fit_baseline(work);
    if (learned != NULL) {
        start_states(work, learned);
    }
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t step = 1; learned != NULL && step < STEPS_PER_ROUND; step++) {
            double counts[STATES + STATES * STATES];
            UB_TRY(expect(work, activity, counts));
            maximise(work, counts + STATES, learned);
        }
        UB_TRY(expect(work, activity, NULL));
        set_gains(work, activity);
        fit_baseline(work);
    }
    return UNBRAID_OK;
}

static unbraid_status run(ub_track *track, const unbraid_activity *activity,
                          unbraid_activity *learned, unbraid_error *error) {
    const size_t count = track->frames.count;
    ub_arena arena = {0};
    inference work = {track, ub_timeline_create(&arena, count, track->frames.starts, NULL),
                      .error = error};
    work.width = ub_timeline_width(&work.timeline);
    work.places = UB_NEW(&arena, count, uint32_t);
    for (size_t f = 0; f < count && !arena.failed; f++) {
        work.places[f] = (uint32_t)ub_timeline_place(&work.timeline, f);
    }
    work.posteriors = UB_NEW(&arena, activity->chain.states * work.width, float);
    work.spare = UB_NEW(&arena, 2 * count, double);
    const unbraid_status status =
        arena.failed ? UB_NO_MEMORY(error) : infer(&work, activity, learned);
    ub_release(&arena);
    return status;
}

unbraid_status ub_track_learn(ub_track *track, unbraid_activity *activity, unbraid_error *error) {
    return run(track, activity, activity, error);
}

unbraid_status ub_track_decode(ub_track *track, const unbraid_activity *activity,
                               unbraid_error *error) {
    return run(track, activity, NULL, error);
}
