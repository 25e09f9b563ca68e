/* Enumeration checks the reference, and the reference checks the kernels. */
#include <string.h>

#include "chain/chain.h"
#include "check.h"
#include "reference.h"

enum { MOST_COUNTS = UNBRAID_MAX_STATES * (UNBRAID_MAX_STATES + 1) };

TEST(reference_agrees_with_enumeration) {
    ub_random random = ub_random_stream(1, 0);
    for (size_t trial = 0; trial < 28; trial++) {
        const size_t states = 1 + trial % 4;
        const size_t samples = 1 + trial / 4;
        ub_arena arena = {0};
        const unbraid_chain chain = random_chain(&arena, &random, states, 0.7);
        double emissions[28] = {0};
        double posteriors[2][28];
        double counts[2][20] = {0};
        for (size_t i = 0; i < samples * states; i++) {
            emissions[i] = 2 * ub_gaussian(&random);
        }
        double best = 0;
        const double truth =
            enumerate_paths(&chain, emissions, samples, posteriors[0], counts[0], &best);
        assert_close(reference_smooth(&chain, emissions, samples, posteriors[1], counts[1]), truth,
                     1e-11);
        assert_close(reference_best_score(&chain, emissions, samples), best, 1e-11);
        for (size_t i = 0; i < samples * states; i++) {
            assert_close(posteriors[1][i], posteriors[0][i], 1e-11);
        }
        for (size_t i = 0; i < states * (states + 1); i++) {
            assert_close(counts[1][i], counts[0][i], 1e-11);
        }
        ub_release(&arena);
    }
}

typedef struct {
    size_t states, samples, warmup;
    double mobility;
    double contrast; /* the spread of the log emissions */
    double breaks;   /* the chance of a boundary, and of a gap, at a sample */
} trial;

typedef struct {
    ub_arena arena;
    ub_timeline timeline;
    unbraid_chain chain;
    double *emissions; /* packed samples x states */
    float *rows;
} problem;

static bool is_live(const ub_timeline *timeline, size_t packed, size_t warmup) {
    const ub_segment *segment = ub_timeline_segment(timeline, packed);
    return packed >= segment->packed + warmup && packed < segment->packed + segment->length;
}

/* The places that a chain runs through from a segment on, without beginning afresh. */
static size_t bridged_length(const ub_timeline *timeline, const ub_segment *first) {
    const ub_segment *last = first;
    while (last + 1 < timeline->segment + timeline->segments && last[1].bridged) {
        last++;
    }
    return last->packed + last->length - first->packed;
}

static problem make_problem(trial sizes, ub_random *random) {
    problem made = {0};
    uint8_t *starts = UB_NEW(&made.arena, sizes.samples, uint8_t);
    uint8_t *skipped = UB_NEW(&made.arena, sizes.samples, uint8_t);
    for (size_t t = 1; t < sizes.samples; t++) {
        starts[t] = ub_uniform(random) < sizes.breaks;
        skipped[t] = ub_uniform(random) < sizes.breaks;
    }
    made.timeline = ub_timeline_create(&made.arena, sizes.samples, starts, skipped);
    made.chain = random_chain(&made.arena, random, sizes.states, sizes.mobility);
    const size_t width = ub_timeline_width(&made.timeline);
    made.emissions = UB_NEW(&made.arena, sizes.samples * sizes.states, double);
    made.rows = UB_NEW(&made.arena, width * sizes.states, float);
    for (size_t i = 0; i < width * sizes.states; i++) {
        made.rows[i] = (float)(sizes.contrast * ub_gaussian(random));
    }
    for (size_t t = 0; t < made.timeline.length; t++) {
        const bool live = is_live(&made.timeline, t, sizes.warmup);
        for (size_t k = 0; live && k < sizes.states; k++) {
            made.emissions[t * sizes.states + k] =
                M_LN2 * made.rows[k * width + ub_timeline_place(&made.timeline, t)];
        }
    }
    return made;
}

static void compare_with_reference(trial sizes, uint64_t seed) {
    ub_random random = ub_random_stream(seed, sizes.states);
    problem own = make_problem(sizes, &random);
    const size_t states = sizes.states;
    const size_t width = ub_timeline_width(&own.timeline);
    uint8_t *path = UB_NEW(&own.arena, width, uint8_t);
    size_t *ordered = UB_NEW(&own.arena, sizes.samples, size_t);
    double *posteriors = UB_NEW(&own.arena, sizes.samples * states, double);
    double counts[2][MOST_COUNTS] = {0};
    double log_likelihood = 0;
    ub_pool *pool = ub_pool_create(1 + seed % 3);
    const ub_chain_problem asked = {pool, &own.timeline, sizes.warmup, &own.chain, NULL};
    assert_int_equal(ub_chain_viterbi(&asked, own.rows, path), UNBRAID_OK);
    assert_int_equal(ub_chain_smooth(&asked, own.rows, counts[0], &log_likelihood), UNBRAID_OK);
    ub_pool_destroy(pool);

    double truth = 0;
    for (const ub_segment *part = own.timeline.segment;
         part < own.timeline.segment + own.timeline.segments; part++) {
        if (part->bridged) {
            continue;
        }
        const size_t length = bridged_length(&own.timeline, part);
        const double *emissions = own.emissions + part->packed * states;
        truth += reference_smooth(&own.chain, emissions, length, posteriors, counts[1]);
        for (size_t t = 0; t < length; t++) {
            const size_t place = ub_timeline_place(&own.timeline, part->packed + t);
            ordered[t] = path[place];
            for (size_t k = 0; k < states; k++) {
                assert_close(own.rows[k * width + place],
                             is_live(&own.timeline, part->packed + t, sizes.warmup)
                                 ? posteriors[t * states + k]
                                 : 0,
                             1e-4);
            }
        }
        assert_close(path_score(&own.chain, emissions, length, ordered),
                     reference_best_score(&own.chain, emissions, length), 1e-3);
    }
    assert_close(log_likelihood, truth, 1e-5 + 3e-7 * (double)sizes.samples);
    for (size_t i = 0; i < states * (states + 1); i++) {
        /* A slow chain compounds the rounding of its transitions over all that it remembers. */
        assert_close(counts[0][i], counts[1][i],
                     (sizes.mobility < 1e-4 ? 1e-3 : 1e-4) * (1 + counts[1][i]));
    }
    ub_release(&own.arena);
}

static void every_length(void) {
    for (size_t samples = 1; samples <= 4 * UB_LANES + 2; samples++) {
        compare_with_reference((trial){1 + samples % 5, samples, samples % 3, 0.4, 2, 0.03},
                               samples);
    }
}

static void every_number_of_states(void) {
    for (size_t states = 1; states <= UNBRAID_MAX_STATES; states += states < 9 ? 1 : 23) {
        compare_with_reference((trial){states, states < 9 ? 4500 + states : 300, 4, 0.1, 3, 0.001},
                               states);
    }
}

/* These remember their state over many blocks and lanes. */
static void slow_chains(void) {
    compare_with_reference((trial){3, 20000, 0, 1e-5, 0.02, 0}, 1);
    compare_with_reference((trial){2, 9000, 2, 1e-8, 0.05, 2e-4}, 2);
}

static void extreme_emissions(void) {
    compare_with_reference((trial){4, 300, 0, 1e-3, 12, 0}, 3);
}

TEST(kernels_agree_at_every_length) {
    on_each_isa(every_length);
}

TEST(kernels_agree_for_every_number_of_states) {
    on_each_isa(every_number_of_states);
}

TEST(cutting_time_is_exact_for_chains_that_forget_slowly) {
    on_each_isa(slow_chains);
}

TEST(emissions_of_very_different_size_do_not_underflow) {
    on_each_isa(extreme_emissions);
}

TEST(long_run_shares_are_a_fixed_point) {
    ub_random random = ub_random_stream(4, 0);
    for (size_t states = 1; states < 12; states++) {
        ub_arena arena = {0};
        const unbraid_chain chain = random_chain(&arena, &random, states, pow(0.2, (double)states));
        double shares[UNBRAID_MAX_STATES];
        ub_chain_stationary(&chain, shares);
        double total = 0;
        for (size_t j = 0; j < states; j++) {
            double in = 0;
            double out = 0;
            for (size_t i = 0; i < states; i++) {
                in += i != j ? shares[i] * chain.transitions[i * states + j] : 0;
                out += i != j ? shares[j] * chain.transitions[j * states + i] : 0;
            }
            assert_close(in, out, 1e-12 * out);
            total += shares[j];
        }
        assert_close(total, 1, 1e-14);
        ub_release(&arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reference_agrees_with_enumeration),
        cmocka_unit_test(kernels_agree_at_every_length),
        cmocka_unit_test(kernels_agree_for_every_number_of_states),
        cmocka_unit_test(cutting_time_is_exact_for_chains_that_forget_slowly),
        cmocka_unit_test(emissions_of_very_different_size_do_not_underflow),
        cmocka_unit_test(long_run_shares_are_a_fixed_point),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
