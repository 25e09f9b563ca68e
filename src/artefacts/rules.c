/* From signs to a label. Each sign is graded from 0 to 1, between a value that the brain's sources
 * commonly reach and one that they hardly ever do. A rule's confidence is the product of its
 * grades, and the first label that is confident enough stands. docs/labels.md lists the rules. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "artefacts/signs.h"

/* Removing the brain costs more than leaving an artefact, so even odds are not enough. */
static const double ENOUGH = 0.6;

/* No rule is certain, and one that lacks a pattern or a reference to confirm it is less so. */
static const double SURE = 0.99, UNCONFIRMED = 0.8;

/* 0 at `no`, 1 at `yes`; 0 for a sign that is unknown. */
static double grade(double sign, double no, double yes) {
    return isnan(sign) ? 0 : fmin(fmax((sign - no) / (yes - no), 0), 1);
}

/* For a sign that speaks against a label; 1 if it is unknown. */
static double unless(double sign, double no, double yes) {
    return 1 - grade(sign, no, yes);
}

static double either(double a, double b) {
    return a + b - a * b;
}

static void consider(ub_verdict *best, unbraid_label_kind kind, const char *event,
                     double confidence, const char *format, ...) UB_PRINTF(5, 6);

static void consider(ub_verdict *best, unbraid_label_kind kind, const char *event,
                     double confidence, const char *format, ...) {
    const bool settled = best->confidence >= ENOUGH && best->kind != kind;
    if (!settled && confidence > best->confidence) {
        *best = (ub_verdict){.kind = kind, .confidence = confidence, .event = event};
        va_list values;
        va_start(values, format);
        (void)vsnprintf(best->reason, sizeof best->reason, format, values);
        va_end(values);
    }
}

static void consider_eyes(const ub_signs *signs, ub_verdict *best) {
    const unbraid_label_kind eyes = UNBRAID_LABEL_EYES;
    const double blinks = grade(signs->skewness, 0.5, 1.5) * grade(signs->bumps, 0.5, 2);
    const char *event = signs->skewness > 1 ? "blink" : "eye movement";
    /* Rare blinks are a small part of a noisy source's power. */
    const double slow =
        either(grade(signs->slow, 0.35, 0.6), blinks * grade(signs->slow, 0.2, 0.4)) *
        unless(signs->mains, 0.9, 0.98) * unless(signs->rhythm, 3, 8);
    /* An electrode that pops beside an eye shows nowhere else. */
    const double shared = unless(signs->solitary, 0.9, 0.98);
    const double frontal = grade(signs->ocular, 1.2, 2.2);
    consider(best, eyes, event,
             SURE * slow * shared * either(frontal, blinks * grade(signs->ocular, 0.9, 1.4)),
             "%.1f times as strong by the eyes as far from them, with %.0f%% of its power below 5 "
             "Hz",
             signs->ocular, 100 * signs->slow);
    /* An EOG lead picks up the frontal brain too, and a little of it in each such source. */
    const double follows = signs->correlations[UB_EOG_LEAD];
    consider(best, eyes, event, SURE * slow * grade(follows, 0.4, 0.7),
             "follows %.40s (r = %.2f), with %.0f%% of its power below 5 Hz",
             signs->leads[UB_EOG_LEAD], follows, 100 * signs->slow);
    /* By shape alone, the response to regular stimuli differs from blinks in its beat. */
    if (isnan(signs->ocular) && isnan(follows) && isnan(signs->beat)) {
        consider(best, eyes, event,
                 UNCONFIRMED * slow * shared * grade(signs->skewness, 1, 2) *
                     grade(signs->bumps, 1.5, 4) * grade(signs->dominance, 0.1, 0.25),
                 "%.0f one-sided bumps a minute, as long as blinks; no positions or EOG confirm it",
                 signs->bumps);
    }
}

static void consider_heart(const ub_signs *signs, ub_verdict *best) {
    const unbraid_label_kind heart = UNBRAID_LABEL_HEART;
    const double follows = signs->correlations[UB_ECG_LEAD];
    consider(best, heart, "beat", SURE * grade(follows, 0.25, 0.55), "follows %.40s (r = %.2f)",
             signs->leads[UB_ECG_LEAD], follows);
    /* A response to regular stimuli beats too, but is blunter, has a rate of its own, and is near
     * some sensors. The heart is far from all of them. */
    const double beats = grade(signs->beat, 35, 42) * grade(signs->sharpness, 0.5, 2.5) *
                         unless(fabs(signs->beat / signs->pulse - 1), 0.06, 0.12);
    consider(best, heart, "beat",
             beats * (isnan(signs->spread) ? UNCONFIRMED : SURE * grade(signs->spread, 0.08, 0.16)),
             "sharp spikes that beat %.0f times a minute", signs->beat);
}

static double muscle_spectrum(const ub_signs *signs) {
    return grade(signs->rise, -4, 1) * unless(signs->rhythm, 3, 8);
}

bool ub_sounds_like_muscle(const ub_signs *signs) {
    return muscle_spectrum(signs) >= ENOUGH;
}

static void consider_muscle(const ub_signs *signs, const char *channel, ub_verdict *best) {
    const unbraid_label_kind muscle = UNBRAID_LABEL_MUSCLE;
    /* A flat spectrum may be the sensors' own noise, which is steady and all over the head. */
    const double more_than_noise =
        either(grade(signs->spikes, 1, 3),
               isnan(signs->spread) ? grade(signs->rise, 1, 4) : grade(signs->spread, 0.25, 0.12));
    consider(best, muscle, "burst", SURE * muscle_spectrum(signs) * more_than_noise,
             "its spectrum is %+.0f dB above 22 Hz, against 2 to 12 Hz; strongest at %.40s",
             signs->rise, channel);
    /* Rare bursts hardly lift the spectrum. An electrode's pops have slow waves with them. */
    consider(best, muscle, "burst",
             SURE * grade(signs->bursts, 3, 8) * grade(signs->rise, -12, -7) *
                 unless(signs->skewness, 0.3, 0.6) * grade(signs->spread, 0.25, 0.12) *
                 (isnan(signs->beat) ? 1 : 0),
             "bursts above 30 Hz, strongest at %.40s", channel);
    const double follows = signs->correlations[UB_EMG_LEAD];
    consider(best, muscle, "burst", SURE * grade(follows, 0.4, 0.7) * grade(signs->rise, -12, -6),
             "follows %.40s (r = %.2f)", signs->leads[UB_EMG_LEAD], follows);
}

ub_verdict ub_judge(const ub_signs *signs, const char *channel) {
    ub_verdict best = {0};
    consider_eyes(signs, &best);
    consider_heart(signs, &best);
    /* Where the mains are strong they reach every source, so little else may be in this one. */
    consider(&best, UNBRAID_LABEL_MAINS, "hum", SURE * grade(signs->mains, 0.6, 0.95),
             "%.0f%% of its power is at %.0f Hz and its harmonics", 100 * signs->mains,
             signs->mains_hz);
    consider_muscle(signs, channel, &best);
    consider(&best, UNBRAID_LABEL_CHANNEL, "noise",
             SURE * grade(signs->solitary, 0.75, 0.95) * grade(signs->dominance, 0.2, 0.5) *
                 unless(signs->rhythm, 1, 5),
             "%.0f%% of it is in %.40s alone, and makes %.0f%% of that channel",
             100 * signs->solitary, channel, 100 * signs->dominance);
    if (best.confidence >= ENOUGH) {
        return best;
    }
    ub_verdict other = {UNBRAID_LABEL_OTHER, SURE - best.confidence,
                        .reason = "no sign of an artefact"};
    if (best.confidence >= ENOUGH / 2) {
        (void)snprintf(other.reason, sizeof other.reason, "too unsure to call it %s: %.200s",
                       unbraid_label_name(best.kind), best.reason);
    }
    return other;
}
