#include "cyclic/ectopic.h"

#include <stdlib.h>
#include <string.h>

#include "base/order.h"

/* Half of a ventricular complex, and how far its largest deflection may lie from another's. */
#define HALF_SECONDS 0.1
#define SHIFT_SECONDS 0.06

/* No heart beats twice within this. */
#define REFRACTORY_SECONDS 0.22

/* Correlations: two complexes above ALIKE have one shape, which noise over a fifth of a second does
 * not reach. A beat is odd below UNLIKE. */
#define ALIKE 0.85
#define UNLIKE 0.7

/* A beat is wanting in an interval this long, over a short usual one; more than two are a loss. */
#define LEAST_GAP 1.4
#define MOST_GAP 3.6

/* An ectopic beat has at least this part of the usual energy. */
#define LEAST_ENERGY 0.25

enum { MOST_SUSPECTS = 64 };

typedef struct {
    const ub_leads *signal;
    const ub_beat_track *const *stronger;
    size_t stronger_count;
    size_t half;
    float *mean, *seed;        /* rows x (2 half + 1) */
    double *likeness, *sorted; /* beats */
    size_t count;
    size_t suspects[MOST_SUSPECTS]; /* samples */
} inquiry;

static double energy_of(const inquiry *self, const float *shape) {
    return self->signal->kernels->dot(self->signal->rows * (2 * self->half + 1), shape, shape);
}

static double product_at(const inquiry *self, const float *shape, size_t sample, ptrdiff_t shift) {
    const size_t length = 2 * self->half + 1;
    double sum = 0;
    for (size_t row = 0; row < self->signal->rows; row++) {
        sum += self->signal->kernels->dot(length, shape + row * length,
                                          ub_lead(self->signal, row) + sample + shift - self->half);
    }
    return sum;
}

static double correlation_at(const inquiry *self, const float *shape, size_t sample) {
    return product_at(self, shape, sample, 0) /
           sqrt(energy_of(self, shape) * ub_energy_near(self->signal, sample, self->half) + 1e-30);
}

/* The beat near `sample` that is most like the shape, with the correlation as its confidence. */
static ub_beat_event align(const inquiry *self, const float *shape, size_t sample) {
    const ptrdiff_t reach = (ptrdiff_t)ub_samples_in(self->signal, SHIFT_SECONDS);
    ptrdiff_t best = 0;
    double highest = -INFINITY;
    for (ptrdiff_t shift = -reach; shift <= reach; shift++) {
        const double product = product_at(self, shape, sample, shift);
        best = product > highest ? shift : best;
        highest = fmax(highest, product);
    }
    const double offset = ub_peak_offset(product_at(self, shape, sample, best - 1), highest,
                                         product_at(self, shape, sample, best + 1));
    const double time = ((double)sample + (double)best + offset) / self->signal->rate;
    const double likeness = correlation_at(self, shape, ub_sample_near(self->signal, time));
    return (ub_beat_event){.time = time, .confidence = (float)fmin(likeness, 1), .evidence = 10};
}

static void suspect_between(inquiry *self, double from, double to) {
    const size_t half = self->half / 2, end = ub_sample_near(self->signal, to - REFRACTORY_SECONDS);
    size_t best = 0;
    double highest = LEAST_ENERGY * energy_of(self, self->mean);
    for (size_t t = ub_sample_near(self->signal, from + REFRACTORY_SECONDS); t < end; t++) {
        const double energy = ub_energy_near(self->signal, t, half);
        best = energy > highest ? t : best;
        highest = fmax(highest, energy);
    }
    /* What a stronger source left at its own beats is no beat of this one. */
    const double time = (double)best / self->signal->rate;
    for (size_t k = 0; k < self->stronger_count; k++) {
        const ub_beat_track *other = self->stronger[k];
        const size_t next = ub_beats_before(other, time - HALF_SECONDS);
        best = next < other->count && other->beats[next].time < time + HALF_SECONDS ? 0 : best;
    }
    if (best > 0 && self->count < MOST_SUSPECTS) {
        self->suspects[self->count++] = best;
    }
}

static void find_suspects(inquiry *self, const ub_beat_track *track) {
    for (size_t j = 1; j < track->count; j++) {
        self->sorted[j - 1] = track->beats[j].time - track->beats[j - 1].time;
    }
    ub_median(track->count - 1, self->sorted);
    const double interval = self->sorted[track->count / 4];
    for (size_t j = 0, last = SIZE_MAX; j < track->count; j++) {
        if (self->likeness[j] < UNLIKE) {
            continue;
        }
        const double gap = last != SIZE_MAX
                               ? (track->beats[j].time - track->beats[last].time) / interval
                               : INFINITY;
        if ((gap > LEAST_GAP || j > last + 1) && gap < MOST_GAP) {
            suspect_between(self, track->beats[last].time, track->beats[j].time);
        }
        last = j;
    }
}

/* In the place of any beats within the refractory period, or on its T wave. */
static void insert(ub_beat_track *track, size_t capacity, ub_beat_event beat) {
    const size_t first = ub_beats_before(track, beat.time - REFRACTORY_SECONDS);
    const size_t end =
        ub_beats_before(track, beat.time + fmax(REFRACTORY_SECONDS, track->rhythm.period / 2));
    if (track->count < capacity) {
        memmove(track->beats + first + 1, track->beats + end, (track->count - end) * sizeof beat);
        track->beats[first] = beat;
        track->count = track->count + 1 - (end - first);
    }
}

/* Moves the suspects that are like the shape into the track. */
static void adopt(inquiry *self, const float *shape, unsigned number, ub_beat_track *track) {
    size_t left = 0;
    for (size_t i = 0; i < self->count; i++) {
        ub_beat_event beat = align(self, shape, self->suspects[i]);
        beat.shape = number;
        if (beat.confidence > ALIKE) {
            insert(track, ub_beat_track_capacity(self->signal), beat);
        } else {
            self->suspects[left++] = self->suspects[i];
        }
    }
    self->count = left;
}

/* Makes suspect `index` the seed, and counts those like it. */
static size_t try_seed(const inquiry *self, size_t index) {
    const size_t length = 2 * self->half + 1;
    for (size_t row = 0; row < self->signal->rows; row++) {
        memcpy(self->seed + row * length,
               ub_lead(self->signal, row) + self->suspects[index] - self->half,
               length * sizeof(float));
    }
    size_t members = 0;
    for (size_t i = 0; i < self->count; i++) {
        members += align(self, self->seed, self->suspects[i]).confidence > ALIKE;
    }
    return members;
}

/* How often the seed occurs anywhere. */
static size_t count_seeds(const inquiry *self) {
    const double energy = energy_of(self, self->seed);
    size_t count = 0;
    for (size_t t = 0; t < self->signal->samples; t++) {
        if (product_at(self, self->seed, t, 0) > energy / 2 &&
            correlation_at(self, self->seed, t) > UNLIKE) {
            count++;
            t += ub_samples_in(self->signal, REFRACTORY_SECONDS);
        }
    }
    return count;
}

static void inquire(inquiry *self, ub_beat_track *track) {
    ub_mean_beat(self->signal, track, self->half, self->mean);
    for (size_t j = 0; j < track->count; j++) {
        self->sorted[j] = self->likeness[j] =
            correlation_at(self, self->mean, ub_sample_near(self->signal, track->beats[j].time));
    }
    if (track->count < 4 || ub_median(track->count, self->sorted) < ALIKE) {
        return;
    }
    find_suspects(self, track);
    adopt(self, self->mean, 0, track);
    for (unsigned shape = 1; shape < UB_SHAPES; shape++) {
        size_t best = 0, most = 0;
        for (size_t i = 0; i < self->count && 2 * most <= self->count; i++) {
            const size_t members = try_seed(self, i);
            best = members > most ? i : best;
            most = ub_max(most, members);
        }
        if (most < 2) {
            return;
        }
        try_seed(self, best);
        /* A shape that is as common outside the gaps is a source that has yet to be found. */
        if (count_seeds(self) >= 2 * most + 1) {
            return;
        }
        adopt(self, self->seed, shape, track);
    }
}

unbraid_status ub_add_ectopic_beats(const ub_leads *signal, const ub_beat_track *const *stronger,
                                    size_t stronger_count, ub_beat_track *track) {
    const size_t half = ub_samples_in(signal, HALF_SECONDS), size = signal->rows * (2 * half + 1);
    ub_arena arena = {0};
    inquiry self = {.signal = signal,
                    .stronger = stronger,
                    .stronger_count = stronger_count,
                    .half = half,
                    .mean = UB_NEW(&arena, size, float),
                    .seed = UB_NEW(&arena, size, float),
                    .likeness = UB_NEW(&arena, track->count, double),
                    .sorted = UB_NEW(&arena, track->count, double)};
    const bool failed = arena.failed;
    if (!failed) {
        inquire(&self, track);
    }
    ub_release(&arena);
    return failed ? UNBRAID_NO_MEMORY : UNBRAID_OK;
}
