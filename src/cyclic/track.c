#include "cyclic/track.h"

#include <string.h>

#include "base/order.h"

/* A beat that is more likely there than not. */
#define SURE 0.5F

/* A regular rhythm would carry on through any gap. A run of beats that lasts longer than this, and
 * has less than so many nats a beat, is not reported. */
#define LONGEST_BRIDGE_SECONDS 2.5
#define LEAST_MEAN_EVIDENCE 0.5

/* Noise gives one beat so many nats less than once in a hundred. */
#define CLEAR_EVIDENCE 4.6

/* Delays within a QRS complex of each other count as one. */
#define DELAY_BIN_SECONDS 0.02

/* Two tracks may be one heart if their periods are within this ratio. Any beat of another heart
 * would lie within half a period of one of this one's. */
#define MERGING_RATIO 1.3
#define MERGING_PERIODS 0.6

enum { MOST_INTERVALS = 512, DELAY_BINS = 100, CLOSEST_CELLS = 10, PHASES = 20 };

size_t ub_beat_track_capacity(const ub_leads *leads) {
    const double closest = UB_SHORTEST_PERIOD * CLOSEST_CELLS / UB_CYCLE_CELLS;
    return (size_t)((double)leads->samples / leads->rate / closest) + 2;
}

ub_beat_track ub_beat_track_create(ub_arena *arena, const ub_leads *leads) {
    return (ub_beat_track){.beats = UB_NEW(arena, ub_beat_track_capacity(leads), ub_beat_event)};
}

void ub_beat_track_copy(ub_beat_track *to, const ub_beat_track *from) {
    ub_beat_event *beats = to->beats;
    *to = *from;
    to->beats = memcpy(beats, from->beats, from->count * sizeof *beats);
}

size_t ub_beats_before(const ub_beat_track *track, double time) {
    size_t low = 0, high = track->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (track->beats[middle].time < time) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* Each estimate has a prior worth a few beats, so that a poor track cannot talk itself into a
 * rhythm that fits anything. */
void ub_learn_rhythm(ub_beat_track *track) {
    double intervals[MOST_INTERVALS], changes[MOST_INTERVALS];
    size_t count = 0;
    for (size_t j = 2; j < track->count && count < MOST_INTERVALS; j++) {
        const ub_beat_event *beat = &track->beats[j];
        if (fminf(beat[0].confidence, fminf(beat[-1].confidence, beat[-2].confidence)) > SURE) {
            intervals[count] = beat[0].time - beat[-1].time;
            changes[count++] = fabs(beat[0].time - 2 * beat[-1].time + beat[-2].time);
        }
    }
    if (count < 3) {
        return;
    }
    const double period =
        fmin(fmax(ub_median(count, intervals), UB_SHORTEST_PERIOD), UB_LONGEST_PERIOD);
    double jumps = 0;
    for (size_t i = 0; i < count; i++) {
        jumps += changes[i] > period * (UB_CYCLE_BAND + 0.5) / UB_CYCLE_CELLS;
    }
    /* 0.765 is the median magnitude under Student's t with three degrees of freedom. */
    track->rhythm =
        (ub_rhythm){.period = period,
                    .variability = fmin(ub_median(count, changes) / 0.765 / period, 0.1),
                    .irregularity = fmin((jumps + 0.2) / ((double)count + 20), 0.9)};
}

double ub_locked_share(const ub_beat_track *track, const ub_beat_track *other) {
    double by_delay[2 * DELAY_BINS + 1] = {0}, total = 0;
    for (size_t j = 0; j < track->count; j++) {
        const ub_beat_event *beat = &track->beats[j];
        const double weight = beat->confidence * fmin(fmax(beat->evidence, 0), 10);
        const size_t next = ub_beats_before(other, beat->time);
        total += weight;
        for (size_t k = next - ub_min(next, 1); k <= next && k < other->count; k++) {
            const double bin = (beat->time - other->beats[k].time) / DELAY_BIN_SECONDS;
            if (fabs(bin) < DELAY_BINS) {
                by_delay[(size_t)(bin + DELAY_BINS)] += weight;
            }
        }
    }
    double most = 0;
    for (size_t i = 0; i + 2 <= 2 * DELAY_BINS; i++) {
        most = fmax(most, by_delay[i] + by_delay[i + 1] + by_delay[i + 2]);
    }
    return total > 0 ? most / total : 0;
}

double ub_share_between_beats(const ub_leads *evidence, const ub_beat_track *track) {
    double by_phase[PHASES] = {0}, at_beats = 1e-9, most = 0;
    for (size_t j = 1; j < track->count; j++) {
        const size_t first = ub_sample_near(evidence, track->beats[j - 1].time);
        const size_t length = ub_sample_near(evidence, track->beats[j].time) - first;
        at_beats += fmaxf(track->beats[j].evidence, 0);
        /* Bins of twice their spacing, without the fifth of the interval next to each beat. */
        for (size_t phase = PHASES / 5; phase + 2 <= PHASES - PHASES / 5; phase++) {
            float peak = 0;
            for (size_t t = phase * length / PHASES; t < (phase + 2) * length / PHASES; t++) {
                peak =
                    ub_lead(evidence, 0)[first + t] > peak ? ub_lead(evidence, 0)[first + t] : peak;
            }
            by_phase[phase] += peak;
            most = by_phase[phase] > most ? by_phase[phase] : most;
        }
    }
    return most / at_beats;
}

double ub_energy_near(const ub_leads *leads, size_t sample, size_t half) {
    double sum = 0;
    for (size_t row = 0; row < leads->rows; row++) {
        const float *values = ub_lead(leads, row) + sample - half;
        sum += leads->kernels->dot(2 * half + 1, values, values);
    }
    return sum;
}

void ub_mean_beat(const ub_leads *leads, const ub_beat_track *track, size_t half, float *mean) {
    const size_t length = 2 * half + 1, count = ub_min(track->count, MOST_INTERVALS);
    double energies[MOST_INTERVALS], total = 1e-9;
    for (size_t j = 0; j < count; j++) {
        energies[j] = ub_energy_near(leads, ub_sample_near(leads, track->beats[j].time), half);
    }
    const double usual = ub_median(count, energies) + 1e-30;
    memset(mean, 0, leads->rows * length * sizeof *mean);
    for (const ub_beat_event *beat = track->beats; beat < track->beats + track->count; beat++) {
        const size_t sample = ub_sample_near(leads, beat->time);
        const float weight =
            beat->shape == 0 ? beat->confidence *
                                   (float)(usual / fmax(ub_energy_near(leads, sample, half), usual))
                             : 0;
        for (size_t row = 0; row < leads->rows; row++) {
            leads->kernels->filter(length, ub_lead(leads, row) + sample - half, 1, &weight,
                                   mean + row * length);
        }
        total += weight;
    }
    for (size_t i = 0; i < leads->rows * length; i++) {
        mean[i] /= (float)total;
    }
}

void ub_centre_beats(const ub_leads *signal, double reach, float *mean, ub_beat_track *track) {
    const size_t half = ub_samples_in(signal, reach), length = 2 * half + 1,
                 near = ub_samples_in(signal, UB_QRS_SECONDS);
    float *power = memset(mean + signal->rows * length, 0, length * sizeof *mean);
    ub_mean_beat(signal, track, half, mean);
    for (size_t row = 0; row < signal->rows; row++) {
        signal->kernels->add_product(length, mean + row * length, mean + row * length, power);
    }
    size_t peak = half;
    for (size_t l = 0; l < length; l++) {
        peak = power[l] > power[peak] ? l : peak;
    }
    double mass = 1e-30, moment = 0;
    for (size_t l = peak - ub_min(peak, near); l <= peak + near && l < length; l++) {
        const double weight = pow(power[l] / (power[peak] + 1e-30), 4);
        mass += weight;
        moment += weight * ((double)l - (double)half);
    }
    for (size_t j = 0; j < track->count; j++) {
        track->beats[j].time += moment / mass / signal->rate;
    }
}

static bool has_beat_near(const ub_beat_track *track, double time) {
    const double reach = MERGING_PERIODS * track->rhythm.period;
    return ub_beats_before(track, time + reach) > ub_beats_before(track, time - reach);
}

bool ub_merge_tracks(ub_beat_track *track, const ub_beat_track *part, size_t capacity) {
    size_t apart = 0;
    for (size_t j = 0; j < part->count; j++) {
        apart += !has_beat_near(track, part->beats[j].time);
    }
    if (2 * apart <= part->count || track->count + apart > capacity ||
        fabs(log(part->rhythm.period / track->rhythm.period)) > log(MERGING_RATIO)) {
        return false;
    }
    for (size_t j = 0; j < part->count && track->count < capacity; j++) {
        if (!has_beat_near(track, part->beats[j].time)) {
            ub_beat_event *place = track->beats + ub_beats_before(track, part->beats[j].time);
            memmove(place + 1, place,
                    (size_t)(track->beats + track->count++ - place) * sizeof *place);
            *place = part->beats[j];
        }
    }
    track->score += part->score;
    return true;
}

static bool is_seen(const ub_leads *seen, double time) {
    const size_t reach = ub_samples_in(seen, 0.02);
    for (size_t row = 0; row < seen->rows; row++) {
        const float *near = ub_lead(seen, row) + ub_sample_near(seen, time) - reach;
        if (seen->kernels->dot(2 * reach + 1, near, near) > 0) {
            return time >= 0 && time * seen->rate < (double)seen->samples;
        }
    }
    return false;
}

/* Zeroes the confidence in each run that is short of evidence: the maximal segments of Ruzzo and
 * Tompa (1999), here ended by any beat that has clear evidence of its own. */
static void doubt_bridges(ub_beat_track *track) {
    for (size_t first = 0; first < track->count; first++) {
        double deficit = 0, worst = 0;
        size_t last = first;
        for (size_t j = first; j < track->count && deficit >= 0; j++) {
            const double evidence = fmax(track->beats[j].evidence, -LEAST_MEAN_EVIDENCE);
            deficit = evidence > CLEAR_EVIDENCE ? -1 : deficit + LEAST_MEAN_EVIDENCE - evidence;
            if (deficit > worst) {
                worst = deficit;
                last = j;
            }
        }
        const double span = track->beats[last].time - track->beats[first].time;
        for (size_t j = first; span > LONGEST_BRIDGE_SECONDS && j <= last; j++) {
            track->beats[j].confidence = 0;
        }
        first = last;
    }
}

void ub_drop_unsupported(ub_beat_track *track, const ub_leads *seen) {
    doubt_bridges(track);
    size_t kept = 0;
    for (size_t j = 0; j < track->count; j++) {
        const ub_beat_event beat = track->beats[j];
        if (beat.confidence > SURE && is_seen(seen, beat.time)) {
            track->beats[kept++] = beat;
        }
    }
    track->count = kept;
}
