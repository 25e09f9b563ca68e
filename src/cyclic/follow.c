#include "cyclic/follow.h"

#include <string.h>

#include "base/random.h"

/* So many beats look nothing like the template, as when an artefact covers them. The chain
 * steps over such a beat, and it is left out of the track. */
#define UNLIKE_SHARE 0.002F

/* A beat's confidence is the posterior within this of it, or within two cells if that is more. */
#define TOLERANCE_SECONDS 0.04

/* Peaks of the posterior with less than this are of no use even as a weight. */
#define LEAST_CONFIDENCE 0.2F

/* With less evidence than this, in nats, the rhythm times a beat better than its own peak does. */
#define TIMED_BY_ITSELF 2.0F

enum { APART_CELLS = 12 };

ub_follower ub_follower_create(ub_arena *arena, const ub_leads *like) {
    const double periods = (double)like->samples / like->rate / UB_SHORTEST_PERIOD;
    return (ub_follower){.evidence = ub_leads_like(arena, like, 1),
                         .scratch = ub_leads_like(arena, like, UB_FOLLOWER_ROWS),
                         .cycle = ub_cycle_create(arena, (size_t)(periods * UB_CYCLE_CELLS) + 2)};
}

/* Cell i holds the samples from i `width` on, or the next one if it is too narrow to hold any. */
static void fill_cells(ub_follower *follower, double width) {
    const size_t samples = follower->evidence.samples;
    float *ratios = ub_lead(&follower->scratch, 0);
    ub_cycle *cycle = &follower->cycle;
    cycle->kernels->ratios(samples, UB_CYCLE_MOST_EVIDENCE, ub_lead(&follower->evidence, 0),
                           ratios);
    cycle->cells = (size_t)((double)(samples - 1) / width) + 1;
    for (size_t i = 0; i < cycle->cells; i++) {
        const size_t first = (size_t)((double)i * width);
        const size_t end = ub_min(ub_max((size_t)((double)(i + 1) * width), first + 1), samples);
        float sum = 0;
        for (size_t t = first; t < end; t++) {
            sum += ratios[t];
        }
        cycle->ratios[i] = UNLIKE_SHARE + (1 - UNLIKE_SHARE) * sum / (float)(end - first);
    }
}

static bool is_peak(const float *cell) {
    for (ptrdiff_t k = 1; k <= APART_CELLS; k++) {
        if (cell[k] > cell[0] || cell[-k] >= cell[0]) {
            return false;
        }
    }
    return true;
}

static ub_beat_event beat_at(const ub_follower *follower, size_t cell, double width) {
    const ub_leads *leads = &follower->evidence;
    const float *evidence = ub_lead(leads, 0), *posterior = follower->cycle.posterior + cell;
    const ptrdiff_t reach =
        (ptrdiff_t)fmin(fmax(TOLERANCE_SECONDS * leads->rate / width, 2), APART_CELLS / 2.0);
    double mass = 0, moment = 0;
    for (ptrdiff_t k = -reach; k <= reach; k++) {
        mass += posterior[k];
        moment += (double)k * posterior[k];
    }
    const size_t first = (size_t)((double)cell * width);
    size_t best = first - ub_min(first, 1);
    for (size_t t = best; t <= (size_t)((double)(cell + 1) * width) && t < leads->samples; t++) {
        best = evidence[t] > evidence[best] ? t : best;
    }
    const float *peak = evidence + best;
    const double position = *peak > TIMED_BY_ITSELF
                                ? (double)best + ub_peak_offset(peak[-1], peak[0], peak[1])
                                : ((double)cell + 0.5 + moment / mass) * width - 1;
    return (ub_beat_event){
        .time = position / leads->rate, .confidence = (float)fmin(mass, 1), .evidence = *peak};
}

void ub_follow_beats(ub_follower *follower, bool wide, ub_beat_track *track) {
    const double width = track->rhythm.period * follower->evidence.rate / UB_CYCLE_CELLS;
    const ub_cycle_moves moves = ub_cycle_moves_of(track->rhythm, wide);
    fill_cells(follower, width);
    track->score = ub_cycle_smooth(&follower->cycle, &moves);
    track->count = 0;
    for (size_t i = 0; i < follower->cycle.cells; i++) {
        const float *posterior = follower->cycle.posterior + i;
        if (*posterior > LEAST_CONFIDENCE / (APART_CELLS + 1) && is_peak(posterior)) {
            track->beats[track->count] = beat_at(follower, i, width);
            const ub_beat_event *beat = &track->beats[track->count];
            track->count +=
                beat->confidence > LEAST_CONFIDENCE && beat->evidence > logf(UNLIKE_SHARE);
        }
    }
}

double ub_score_scatter(const ub_follower *follower) {
    const ub_cycle *cycle = &follower->cycle;
    double variance = 0;
    for (size_t i = 0; i < cycle->cells; i++) {
        if (cycle->ratios[i] > 1 && is_peak(cycle->ratios + i)) {
            const float *posterior = cycle->posterior + i;
            double missed = 1;
            for (ptrdiff_t k = -APART_CELLS / 2; k <= APART_CELLS / 2; k++) {
                missed -= posterior[k];
            }
            variance += fmax(missed, 0) * pow(logf(cycle->ratios[i]), 2);
        }
    }
    return sqrt(variance);
}

/* Pieces of half a period to one and a half are each reversed, which keeps the evidence where it
 * was to within a beat, and leaves no phase in common between neighbours. */
double ub_shuffled_score(ub_follower *follower, ub_rhythm rhythm, size_t draws) {
    const ub_cycle_moves moves = ub_cycle_moves_of(rhythm, false);
    const ub_cycle *cycle = &follower->cycle;
    fill_cells(follower, rhythm.period * follower->evidence.rate / UB_CYCLE_CELLS);
    ub_random random = ub_random_stream(0, 0);
    double sum = 0;
    for (size_t round = 0; round < 2 * draws; round++) {
        for (size_t first = 0, end = 0; first < cycle->cells; first = end) {
            end = ub_min(first + (size_t)((0.5 + ub_uniform(&random)) * UB_CYCLE_CELLS),
                         cycle->cells);
            for (size_t a = first, b = end - 1; a < b; a++, b--) {
                const float kept = cycle->ratios[a];
                cycle->ratios[a] = cycle->ratios[b];
                cycle->ratios[b] = kept;
            }
        }
        sum += round % 2 ? ub_cycle_forward(cycle, &moves) : 0;
    }
    return sum / (double)draws;
}
