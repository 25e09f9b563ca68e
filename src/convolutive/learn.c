/* A room's echoes need frames of up to a second, but a recording has few of those, and a fit that
 * starts on them swaps whole bands between talkers. So it climbs a ladder of frame lengths. Each
 * rung starts from the variances of the last one's sources, shares them over wide bands first, and
 * then makes them local. */
#include "convolutive/learn.h"

#include <math.h>
#include <string.h>

#include "convolutive/demixer.h"
#include "convolutive/render.h"
#include "convolutive/talkers.h"

/* Speech is sparsest in frames of about this length. */
static const double SHORT_SECONDS = 0.064;

/* The reach of the variances: all of speech, a formant, and less than a voice's pitch wanders. */
static const double WHOLE_HZ = 16000, BAND_HZ = 500, LOCAL_HZ = 18;

/* No variance is taken as more than 40 dB below its bin's mean, where echoes and noise lie. */
static const float VARIANCE_FLOOR = 1e-4F;

static const char SEPARATING[] = "separating";

/* Some steps with one smoothing. */
typedef struct {
    size_t steps;
    size_t octaves;
    bool lingers;
    bool aligns; /* first */
} phase;

/* One rung, and its part of the progress bar. */
typedef struct {
    const ub_waves *mixture, *start; /* `start` may be NULL */
    size_t frame;
    ub_bank demix, remix; /* their shapes */
    const phase *phases;
    size_t phase_count;
    bool settles; /* the last phase runs until it moves less than `tolerance`, and is recorded */
    double tolerance;
    const char *stage;
    double from, to;
} rung;

static ub_loop loop_of(const ub_learner *learner, const rung *plan, size_t index) {
    const double part = (plan->to - plan->from) / (double)plan->phase_count;
    ub_loop loop = {.stage = plan->stage,
                    .limit = plan->phases[index].steps,
                    .from = plan->from + part * (double)index,
                    .to = plan->from + part * (double)(index + 1)};
    if (plan->settles && index + 1 == plan->phase_count) {
        loop.tolerance = plan->tolerance;
        *learner->trace = (ub_trace){0};
        return ub_loop_as_asked(loop, &learner->job->settings);
    }
    return loop;
}

static ub_trace *trace_of(const ub_learner *learner, const rung *plan, size_t index) {
    return plan->settles && index + 1 == plan->phase_count ? learner->trace : NULL;
}

/* The first step is always taken, so that an interrupted fit has filters too. Its many sweeps take
 * the rows from anywhere to the best for the variances at hand. */
static unbraid_status run_phases(const ub_learner *learner, const rung *plan, ub_demixer *demixer) {
    for (size_t i = 0; i < plan->phase_count; i++) {
        const phase *now = &plan->phases[i];
        demixer->smoothing = (ub_smoothing){now->octaves, now->lingers, VARIANCE_FLOOR};
        const bool aligns = now->aligns && demixer->bank.outputs > 1 && !learner->job->interrupted;
        UB_TRY(aligns ? ub_demixer_align(demixer) : UNBRAID_OK);
        demixer->sweeps = i == 0 && plan->start != NULL ? 10 : 2;
        UB_TRY(i == 0 || aligns ? ub_demixer_step(demixer, &(ub_step){0}) : UNBRAID_OK);
        demixer->sweeps = 2;
        UB_TRY(ub_iterate(learner->job, loop_of(learner, plan, i), ub_demixer_step, demixer,
                          trace_of(learner, plan, i)));
    }
    return UNBRAID_OK;
}

static unbraid_status fit_in(const ub_learner *learner, const rung *plan, ub_arena *arena,
                             const ub_layer *layer, const ub_waves *sources) {
    ub_job *job = learner->job;
    ub_spectra mixture;
    ub_spectra start;
    ub_spectra outputs;
    ub_demixer demixer;
    UB_TRY(ub_spectra_of(job, arena, plan->mixture, plan->frame, ub_bank_reach(&plan->demix),
                         &mixture));
    if (plan->start != NULL) {
        UB_TRY(ub_spectra_of(job, arena, plan->start, plan->frame, 0, &start));
    }
    UB_TRY(ub_demixer_create(job, arena, &mixture, plan->demix, plan->start != NULL ? &start : NULL,
                             &demixer));
    UB_TRY(run_phases(learner, plan, &demixer));
    ub_demixer_export(&demixer, &layer->demix);
    UB_TRY(ub_layer_demix(job, arena, layer, &mixture, &outputs));
    UB_TRY(ub_bank_regress(job, &outputs, &mixture, &layer->remix));
    for (size_t j = 0; sources != NULL && j < sources->rows; j++) {
        const ub_waves row = ub_wave_row(sources, j);
        UB_TRY(ub_layer_image(job, layer, &outputs, j, &row));
    }
    return UNBRAID_OK;
}

/* Allocates the layer in `home`. `sources`, which may be the start or NULL, receives each source at
 * the first microphone. */
static unbraid_status fit_rung(const ub_learner *learner, const rung *plan, ub_arena *home,
                               ub_layer *layer, const ub_waves *sources) {
    const ub_grid grid = ub_grid_of(plan->frame, 0);
    *layer = (ub_layer){plan->frame, ub_bank_create(home, grid, plan->demix),
                        ub_bank_create(home, grid, plan->remix)};
    ub_arena arena = {0};
    const unbraid_status status = home->failed ? UB_NO_MEMORY(learner->job->error)
                                               : fit_in(learner, plan, &arena, layer, sources);
    ub_release(&arena);
    return status;
}

/* A triangle narrower than 4 bins would follow single values, and fit their errors. */
static size_t octaves_for(const ub_learner *learner, size_t frame, double hertz) {
    return ub_max(ub_octaves(ub_grid_of(frame, 0), hertz / learner->rate), 2);
}

/* The longest frame leaves less echo outside it, but fewer frames to estimate a row from. The two
 * errors balance at about 8 frames end to end, and 1.5 more for each microphone. */
static double longest_seconds(const ub_learner *learner, const ub_waves *mixture) {
    const double seconds = (double)mixture->samples / learner->rate;
    return fmin(seconds / (8 + 1.5 * (double)mixture->rows), 16 * SHORT_SECONDS);
}

static unbraid_status first_rung(const ub_learner *learner, const ub_waves *mixture, size_t frame,
                                 ub_arena *arena, const ub_waves *sources) {
    /* As many microphones as sources, spread over the array: from a cold start, spare ones would
     * let two outputs take the same talker. */
    const size_t count = sources->rows;
    const ub_waves chosen = ub_waves_create(arena, count, mixture->samples);
    for (size_t i = 0; !arena->failed && i < count; i++) {
        const size_t row = i * (mixture->rows - 1) / ub_max(count - 1, 1);
        memcpy(ub_wave_row(&chosen, i).values, ub_wave_row(mixture, row).values,
               mixture->samples * sizeof(float));
    }
    const size_t band = octaves_for(learner, frame, BAND_HZ);
    const size_t local = octaves_for(learner, frame, LOCAL_HZ);
    const phase phases[] = {{.octaves = octaves_for(learner, frame, WHOLE_HZ), .steps = 4},
                            {.octaves = band, .steps = 8},
                            {.octaves = local, .steps = 4},
                            {.aligns = true, .octaves = band, .steps = 3},
                            {.aligns = true, .octaves = local, .steps = 1}};
    const rung plan = {.mixture = &chosen,
                       .frame = frame,
                       .demix = {.outputs = count, .inputs = count},
                       .remix = {.outputs = 1, .inputs = count},
                       .phases = phases,
                       .phase_count = sizeof phases / sizeof *phases,
                       .stage = SEPARATING,
                       .to = 0.2};
    return fit_rung(learner, &plan, arena, &(ub_layer){0}, sources);
}

/* Completes a plan that has its mixture, start, frame and progress. */
static unbraid_status later_rung(const ub_learner *learner, rung plan, ub_arena *home,
                                 ub_layer *layer) {
    const size_t local = octaves_for(learner, plan.frame, LOCAL_HZ);
    const phase phases[] = {{.octaves = local},
                            {.octaves = local + 2, .steps = 3},
                            {.octaves = local, .lingers = true, .steps = 3},
                            {.aligns = true, .octaves = local, .lingers = true, .steps = 2},
                            {.octaves = local, .steps = plan.settles ? 200 : 0}};
    plan.demix = (ub_bank){.outputs = plan.start->rows, .inputs = plan.mixture->rows};
    plan.remix = (ub_bank){.outputs = 1, .inputs = plan.start->rows};
    plan.phases = phases;
    plan.phase_count = sizeof phases / sizeof *phases;
    plan.stage = SEPARATING;
    return fit_rung(learner, &plan, home, layer, plan.start);
}

static unbraid_status climb(const ub_learner *learner, const ub_waves *mixture, ub_waves sources,
                            bool count, ub_arena *arena, ub_layer *layer) {
    const double longest = longest_seconds(learner, mixture) * learner->rate;
    const double shortest = fmin(SHORT_SECONDS * learner->rate, longest);
    const double ratio = 2.5; /* at most, between rungs */
    const size_t rungs = (size_t)fmax(ceil(log(longest / shortest) / log(ratio)), 1);
    UB_TRY(first_rung(learner, mixture, ub_frame_length(shortest), arena, &sources));
    rung plan = {.mixture = mixture, .start = &sources, .tolerance = 0.03, .to = 0.2};
    for (size_t i = 1; i <= rungs; i++) {
        plan.frame = ub_frame_length(shortest * pow(longest / shortest, (double)i / (double)rungs));
        plan.settles = i == rungs;
        plan.from = plan.to;
        plan.to += 0.5 / (double)rungs;
        if (plan.settles || !learner->job->interrupted) {
            UB_TRY(later_rung(learner, plan, arena, layer));
        }
    }
    /* Outputs that are dropped join the background, which parts the others better. */
    plan.from = plan.to;
    plan.to = 0.8;
    while (count && sources.rows > 1 && !learner->job->interrupted) {
        const size_t sought = sources.rows;
        UB_TRY(ub_keep_talkers(learner->job, learner->rate, &sources));
        count = sources.rows < sought;
        UB_TRY(count ? later_rung(learner, plan, arena, layer) : UNBRAID_OK);
    }
    return UNBRAID_OK;
}

/* Keeps the last rung's unmixing, and finds the way back to all microphones. With spare ones a row
 * cancels some of its own source's echoes, and taps give those back. */
static unbraid_status keep_layer(const ub_learner *learner, const ub_waves *mixture,
                                 ub_arena *arena, ub_layer *layer) {
    enum { FRAMES_PER_COEFFICIENT = 8, MOST_TAPS = 7 };
    const ub_grid grid = ub_grid_of(layer->frame, mixture->samples);
    const size_t sources = layer->demix.outputs;
    const size_t lags = ub_max(grid.frames / FRAMES_PER_COEFFICIENT / sources, 1);
    const size_t taps = sources < mixture->rows ? ub_min(lags - 1, MOST_TAPS) : 0;
    layer->demix.rows = UB_COPY(learner->keep, layer->demix.rows,
                                grid.groups * ub_bank_values(&layer->demix), ub_complex);
    layer->remix = ub_bank_create(
        learner->keep, grid,
        (ub_bank){.outputs = mixture->rows, .inputs = sources, .taps = taps, .delay = 1});
    if (learner->keep->failed) {
        return UB_NO_MEMORY(learner->job->error);
    }
    ub_spectra spectra;
    ub_spectra outputs;
    UB_TRY(ub_spectra_of(learner->job, arena, mixture, layer->frame, 0, &spectra));
    UB_TRY(ub_layer_demix(learner->job, arena, layer, &spectra, &outputs));
    return ub_bank_regress(learner->job, &outputs, &spectra, &layer->remix);
}

unbraid_status ub_learn_separation(const ub_learner *learner, const ub_waves *mixture,
                                   size_t sources, bool count, ub_layer *layer) {
    ub_arena arena = {0};
    const ub_waves outputs = ub_waves_create(&arena, sources, mixture->samples);
    unbraid_status status = arena.failed ? UB_NO_MEMORY(learner->job->error)
                                         : climb(learner, mixture, outputs, count, &arena, layer);
    if (status == UNBRAID_OK) {
        status = keep_layer(learner, mixture, &arena, layer);
    }
    ub_release(&arena);
    return status;
}

static unbraid_status cluster(const ub_learner *learner, const ub_waves *mixture, ub_arena *arena,
                              const ub_layer *layer) {
    ub_job *job = learner->job;
    ub_spectra spectra;
    ub_clusters clusters;
    UB_TRY(ub_spectra_of(job, arena, mixture, layer->frame, 0, &spectra));
    UB_TRY(ub_clusters_create(job, arena, &spectra, &layer->demix, true, &clusters));
    clusters.smoothing = (ub_smoothing){.floor = VARIANCE_FLOOR};
    UB_TRY(ub_clusters_step(&clusters, &(ub_step){0}));
    const ub_smoothing shared = ub_cluster_smoothing(spectra.grid, learner->rate);
    const size_t wide = octaves_for(learner, layer->frame, 2 * BAND_HZ);
    const phase phases[] = {{.steps = 15},
                            {.aligns = true, .octaves = wide, .steps = 10},
                            {.aligns = true, .octaves = wide, .steps = 10},
                            {.aligns = true, .octaves = shared.octaves, .steps = 100}};
    const rung plan = {.phases = phases,
                       .phase_count = sizeof phases / sizeof *phases,
                       .settles = true,
                       .tolerance = 0.3,
                       .stage = SEPARATING,
                       .to = 0.8};
    for (size_t i = 0; i < plan.phase_count; i++) {
        UB_TRY(phases[i].aligns && !job->interrupted ? ub_clusters_align(&clusters) : UNBRAID_OK);
        /* At first each bin is on its own: a floor far above the posteriors makes priors equal. */
        clusters.smoothing =
            (ub_smoothing){phases[i].octaves, shared.lingers, i == 0 ? 1e3F : shared.floor};
        UB_TRY(ub_iterate(job, loop_of(learner, &plan, i), ub_clusters_step, &clusters,
                          trace_of(learner, &plan, i)));
    }
    return UNBRAID_OK;
}

unbraid_status ub_learn_clusters(const ub_learner *learner, const ub_waves *mixture, size_t sources,
                                 ub_layer *layer) {
    /* Masks need talkers that seldom overlap, which longer frames would spoil. */
    const double seconds = fmin(4 * SHORT_SECONDS, longest_seconds(learner, mixture));
    const size_t frame = ub_frame_length(seconds * learner->rate);
    const ub_bank shapes = {.outputs = sources * mixture->rows, .inputs = mixture->rows};
    *layer = (ub_layer){.frame = frame,
                        .demix = ub_bank_create(learner->keep, ub_grid_of(frame, 0), shapes)};
    ub_arena arena = {0};
    const unbraid_status status = learner->keep->failed ? UB_NO_MEMORY(learner->job->error)
                                                        : cluster(learner, mixture, &arena, layer);
    ub_release(&arena);
    return status;
}

/* The taps predict a frame from those that hardly overlap it, 48 ms and more before, and so take
 * away the late echoes. The row also weighs the microphones against each other, and the remix puts
 * back the colour of the early sound. */
unbraid_status ub_learn_echoes(const ub_learner *learner, const ub_waves *image, ub_layer *layer) {
    enum { DELAY = UB_HOPS_PER_FRAME - 1, FRAMES_PER_COEFFICIENT = 16, MOST_TAPS = 32 };
    const size_t frame = ub_frame_length(SHORT_SECONDS * learner->rate);
    const size_t coefficients = ub_grid_of(frame, image->samples).frames / FRAMES_PER_COEFFICIENT;
    const size_t taps = ub_min(ub_max(coefficients / image->rows, 1), MOST_TAPS);
    const ub_waves first = ub_wave_row(image, 0);
    const phase phases[] = {{.octaves = 1, .steps = 2}};
    const rung plan = {.mixture = image,
                       .start = &first,
                       .frame = frame,
                       .demix = {.outputs = 1, .inputs = image->rows, .taps = taps, .delay = DELAY},
                       .remix = {.outputs = 1, .inputs = 1, .taps = DELAY - 1, .delay = 1},
                       .phases = phases,
                       .phase_count = 1,
                       .stage = "removing echoes",
                       .from = 0.8,
                       .to = 0.9};
    return fit_rung(learner, &plan, learner->keep, layer, NULL);
}
