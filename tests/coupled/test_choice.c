/* The choice of model under no options. */
#include "draws.h"

static void check_choice(drawn recording, unbraid_kind kind, unbraid_form form, double least_sir) {
    unbraid_model *model = fit(&recording, settings_for(UNBRAID_MODEL_AUTO));
    assert_int_equal(model->kind, kind);
    assert_int_equal(model->innovations, form);
    assert_true(has_note(model, kind == UNBRAID_MODEL_COUPLED ? "Chose the coupled model"
                                                              : "Chose the independent model"));
    assert_at_least(sir_of(&recording, model), least_sir);
    unbraid_model_free(model);
    free_drawn(&recording);
}

TEST(a_shared_chain_is_found_with_or_without_noise) {
    for (uint64_t seed = 0; seed < 8; seed++) {
        check_choice(draw(seed % 2 ? "same-spectrum" : "common-envelope", 3 + (int)seed / 4, 8000,
                          seed & 2U ? 20 : INFINITY, seed),
                     UNBRAID_MODEL_COUPLED, UNBRAID_FORM_DIAGONAL, 27);
    }
}

TEST(so_are_correlated_innovations_even_in_few_or_short_sources) {
    static const int counts[] = {2, 3, 5, 12};
    for (uint64_t seed = 0; seed < 12; seed++) {
        const int sources = counts[seed % 4];
        check_choice(draw("correlated", sources, seed / 4 == 1 ? 600 * (size_t)sources : 8000,
                          seed / 4 == 2 ? 25 : INFINITY, seed),
                     UNBRAID_MODEL_COUPLED, UNBRAID_FORM_FULL, 25);
    }
}

/* Sources with chains of their own could take the noise up in a filter per state. */
TEST(and_under_loud_noise) {
    for (uint64_t seed = 0; seed < 16; seed++) {
        check_choice(draw("correlated", 4, 10000, 10, seed), UNBRAID_MODEL_COUPLED,
                     UNBRAID_FORM_FULL, 25);
    }
}

/* A filter that all sources share lengthens each one's own. */
TEST(and_behind_long_filters) {
    for (uint64_t seed = 0; seed < 3; seed++) {
        const size_t n = 3 + seed;
        drawn recording = draw("correlated", (int)n, 12000, INFINITY, seed);
        for (size_t i = 12 * n; i < recording.data.samples * n; i++) {
            recording.values[i] += 0.6 * recording.values[i - 12 * n];
        }
        check_choice(recording, UNBRAID_MODEL_COUPLED, UNBRAID_FORM_FULL, 25);
    }
}

TEST(independent_sources_keep_their_own_chains) {
    static const char *const names[] = {"switching", "gaussian", "heavy-tailed"};
    for (uint64_t seed = 0; seed < 12; seed++) {
        check_choice(draw(names[seed % 3], 2 + (int)seed / 3, 6000, seed % 2 ? 20 : INFINITY, seed),
                     UNBRAID_MODEL_INDEPENDENT, UNBRAID_FORM_AUTO, 20);
    }
}

/* Each channel also hears its neighbour a moment later, which no instantaneous mixture explains. */
TEST(asymmetry_that_the_full_form_does_not_fit_is_left_to_the_densities) {
    for (uint64_t seed = 0; seed < 4; seed++) {
        const size_t n = 3 + 4 * seed;
        drawn recording = draw("switching", (int)n, 10000, INFINITY, seed);
        for (size_t i = recording.data.samples * n; i-- > 3 * n;) {
            recording.values[i] += 0.8 * recording.values[i - 2 * n - 1];
        }
        check_choice(recording, UNBRAID_MODEL_INDEPENDENT, UNBRAID_FORM_AUTO, -INFINITY);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_shared_chain_is_found_with_or_without_noise),
        cmocka_unit_test(so_are_correlated_innovations_even_in_few_or_short_sources),
        cmocka_unit_test(and_under_loud_noise),
        cmocka_unit_test(and_behind_long_filters),
        cmocka_unit_test(independent_sources_keep_their_own_chains),
        cmocka_unit_test(asymmetry_that_the_full_form_does_not_fit_is_left_to_the_densities)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
