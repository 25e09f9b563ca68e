#include "fit/explain.h"

#include <stdio.h>

#include "unmix/leakage.h"

/* Laplace sources come out at 20 dB with about this many samples per source, and real EEG needs
 * about this many per entry of the unmixing for its weaker sources to repeat. */
enum { SAMPLES_PER_SOURCE = 100, SAMPLES_PER_ENTRY = 20 };

static void explain_choice(const unbraid_settings *settings, const ub_linear_fit *fit,
                           ub_verdict_on_time verdict, ub_notes *notes) {
    static const char *const chosen[] = {
        [UB_BY_CORRELATED_CHAIN] =
            "coupled model: the sources are correlated, so only their spectra tell them apart",
        [UB_BY_SHARED_CHAIN] = "coupled model: the sources grow louder and quieter together",
        [UB_BY_OWN_CHAINS] = "independent model: each source goes its own way"};
    static const char *const reasons[] = {
        [UB_TIME_NOT_WANTED] = "whatever the order of the rows",
        [UB_TIME_ASYMMETRIC] =
            "because some channels lead others, as in EEG or echoes. The "
            "predicted SIR then says how well a source repeats, not how pure it is",
        [UB_TIME_REFUTED] =
            "because a model of time gave another answer than those, as when "
            "samples are held or interpolated. The structure \"time\" insists on it"};
    if (settings->model == UNBRAID_MODEL_AUTO && verdict == UB_TIME_USED) {
        ub_note(notes, "Chose the %s.", chosen[fit->approach]);
    } else if (verdict != UB_TIME_USED) {
        ub_note(notes, "%s by the sources' densities alone, %s.",
                settings->model == UNBRAID_MODEL_AUTO ? "Chose the independent model, and separated"
                                                      : "Separated",
                reasons[verdict]);
    }
}

static bool explain_nuisance(const ub_choice *choice, ub_notes *notes) {
    static const char *const causes[UB_NUISANCES] = {
        [UB_LOUD_ENDS] = "The recording's ends are unusually loud, as after a filter",
        [UB_OUTLIERS] = "The channels hold spikes or bursts that belong to no source",
        [UB_COMMON_ENVELOPE] = "The sources pause or swell together",
        [UB_SLOW_NUISANCE] = "The channels hold something slow that is no source, such as drift",
        [UB_CYCLES] = "The channels share a steady cycle, such as mains hum or seasons",
        [UB_HUM] = "The channels hold a steady tone beside their sources, such as mains hum"};
    for (size_t i = UB_NUISANCES; i-- > 0;) {
        if (choice->misled[i]) {
            ub_note(notes,
                    "%s. That misled the fit, so the unmixing comes from a copy without it. "
                    "The sources still show it.",
                    causes[i]);
            return true;
        }
    }
    return false;
}

/* Such as "3" or "2 to 8". */
static const char *spell_range(const size_t range[2], char text[48]) {
    (void)snprintf(text, 48, range[0] < range[1] ? "%zu to %zu" : "%zu", range[0], range[1]);
    return text;
}

static void explain_sizes(const ub_linear_fit *fit, ub_notes *notes) {
    size_t states[2] = {SIZE_MAX, 0};
    size_t orders[2] = {SIZE_MAX, 0};
    for (const ub_group *group = fit->group; group < fit->group + fit->groups; group++) {
        for (const ub_source *source = group->source; source < group->source + group->count;
             source++) {
            states[0] = ub_min(states[0], source->states);
            states[1] = ub_max(states[1], source->states);
            orders[0] = ub_min(orders[0], source->order);
            orders[1] = ub_max(orders[1], source->order);
        }
    }
    char texts[2][48];
    ub_note(notes, "%s chain of %s state%s%s, and %s%s.",
            ub_shares_chain(fit) ? "The sources share one" : "Each source has its own",
            spell_range(states, texts[0]), states[1] == 1 ? "" : "s",
            !ub_shares_chain(fit)                 ? ""
            : fit->approach == UB_BY_SHARED_CHAIN ? " with diagonal covariances"
                                                  : " with full covariances",
            orders[1] > 0 ? "a filter of order " : "no filter",
            orders[1] > 0 ? spell_range(orders, texts[1]) : "");
}

static void explain_doubts(const ub_problem *problem, const ub_linear_fit *fit, size_t mixed,
                           ub_notes *notes) {
    const size_t n = fit->n;
    const size_t samples = problem->signal->timeline.samples;
    size_t poor = 0;
    for (size_t i = 0; fit->leakage != NULL && i < n; i++) {
        poor += ub_interference(n, fit->leakage, i) > UB_HOPELESS_LEAKAGE;
    }
    if (mixed > 0 && fit->dependent) {
        ub_note(notes,
                "%zu sources cannot be told apart firmly from others in their group: another "
                "recording would mix them differently. The predicted SIR ranks them.",
                mixed);
    } else if (mixed > 0) {
        ub_note(notes,
                "%zu sources cannot be told apart from others in their group: %s. Each is an "
                "arbitrary mixture of its group.",
                mixed,
                fit->approach == UB_BY_CORRELATED_CHAIN
                    ? "they are correlated, and their spectra are alike"
                : fit->approach >= UB_BY_MIXTURES
                    ? "they are too close to Gaussian"
                    : "they are too close to Gaussian, with one spectrum and one variance profile");
    }
    const size_t needed =
        ub_max(SAMPLES_PER_SOURCE, poor > 0 || fit->dependent ? SAMPLES_PER_ENTRY * n : 0) * n;
    if (n > 1 && fit->unmixes && samples < needed) {
        ub_note(notes,
                "%zu samples are too few for %zu sources, which need about %zu. Record for longer, "
                "or ask for fewer sources.",
                samples, n, needed);
    }
}

void ub_explain_fit(const ub_problem *problem, const ub_linear_fit *fit, const ub_choice *choice,
                    size_t mixed, ub_notes *notes) {
    if (choice->averaged) {
        ub_note(notes,
                "The sources are far slower than the rate, so the unmixing comes from means of %zu "
                "samples. The sources keep every sample.",
                choice->span);
    } else if (!explain_nuisance(choice, notes)) {
        explain_choice(&problem->job->settings, fit, choice->time, notes);
    }
    explain_sizes(fit, notes);
    if (fit->noise_corrected) {
        ub_note(notes, "Corrected for sensor noise, which would have biased the unmixing. The "
                       "sources still hold it.");
    }
    if (fit->frame > 0) {
        ub_note(notes,
                "Sharpened the unmixing on the sources' spectrograms, in frames of %zu samples: "
                "they hold more detail than the states do.",
                fit->frame);
    }
    if (choice->trends) {
        ub_note(notes, "Some sources rise and fall only a few times in all, so other mixtures of "
                       "them could fit as well. Record for longer.");
    }
    explain_doubts(problem, fit, mixed, notes);
}
