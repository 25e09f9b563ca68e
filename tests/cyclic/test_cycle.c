/* The chain, on every instruction set, against the same chain written out as a plain hidden Markov
 * model that steps a cell at a time in double precision. */
#include <string.h>

#include "base/random.h"
#include "check.h"
#include "cyclic/cycle.h"

enum { CELLS = 333, LONGEST = UB_CYCLE_LONGEST };

/* Row d, column r: on the way to a beat r cells ahead, that ends an interval of d. Row 0 is on the
 * way to being lost. */
typedef struct {
    double flying[LONGEST + 1][LONGEST + 1];
    double lost;
} states;

static double move(const ub_cycle_moves *moves, size_t from, size_t to) {
    const size_t change = from > to ? from - to : to - from;
    const double near = change <= UB_CYCLE_BAND ? moves->change[change] : 0;
    return (double)moves->stay[from] * near * moves->pull[to] +
           (double)moves->jump * moves->fresh[to];
}

static double total_of(const states *now) {
    double sum = now->lost;
    for (size_t d = 0; d <= LONGEST; d++) {
        for (size_t r = 0; r <= LONGEST; r++) {
            sum += now->flying[d][r];
        }
    }
    return sum;
}

static void start(const ub_cycle_moves *moves, states *now) {
    *now = (states){0};
    for (size_t d = 0; d <= moves->longest; d++) {
        for (size_t r = 0; r < (d > 0 ? d : UB_CYCLE_CELLS); r++) {
            now->flying[d][r] = d > 0 ? moves->fresh[d] : UB_CYCLE_LOSS;
        }
    }
    const double total = total_of(now);
    for (size_t i = 0; i < (LONGEST + 1) * (LONGEST + 1); i++) {
        now->flying[i / (LONGEST + 1)][i % (LONGEST + 1)] *= 0.5 / total;
    }
    now->lost = 0.5;
}

/* With `forbidden` below CELLS, of the paths that have no beat in that cell. */
static double likelihood(const ub_cycle_moves *moves, const float *ratios, size_t forbidden) {
    static states now;
    start(moves, &now);
    for (size_t t = 0; t < CELLS; t++) {
        now.lost += now.flying[0][0];
        const double found = UB_CYCLE_RETURN * now.lost;
        now.lost -= found;
        for (size_t d = moves->shortest; d <= moves->longest && t != forbidden; d++) {
            const double beating = (now.flying[d][0] + found * moves->fresh[d]) * ratios[t];
            now.flying[0][UB_CYCLE_CELLS] += UB_CYCLE_LOSS * beating;
            for (size_t next = moves->shortest; next <= moves->longest; next++) {
                now.flying[next][next] += beating * move(moves, d, next);
            }
        }
        for (size_t d = 0; d <= LONGEST; d++) {
            memmove(now.flying[d], now.flying[d] + 1, LONGEST * sizeof(double));
            now.flying[d][LONGEST] = 0;
        }
    }
    return total_of(&now);
}

static void compare(uint64_t seed, bool wide, double strength) {
    ub_random random = ub_random_stream(seed, 0);
    const ub_cycle_moves moves =
        ub_cycle_moves_of((ub_rhythm){.variability = 0.05 * ub_uniform(&random),
                                      .irregularity = 0.2 * ub_uniform(&random)},
                          wide);
    float ratios[CELLS];
    for (size_t t = 0; t < CELLS; t++) {
        ratios[t] = (float)(0.005 + exp(ub_gaussian(&random) +
                                        (t % 51 == 7 && t != 160 ? strength : -strength)));
    }
    static const size_t PROBES[] = {0, 160, 211, CELLS - 1};
    const double whole = likelihood(&moves, ratios, CELLS);
    double expected[4];
    for (size_t i = 0; i < 4; i++) {
        expected[i] = 1 - likelihood(&moves, ratios, PROBES[i]) / whole;
    }
    ub_arena arena = {0};
    ub_cycle cycle = ub_cycle_create(&arena, 2 * CELLS);
    for (ub_isa isa = 0; isa < UB_ISA_COUNT && ub_isa_supported(isa); isa++) {
        cycle.kernels = ub_cyclic_kernels_for(isa);
        cycle.cells = CELLS;
        memcpy(cycle.ratios, ratios, sizeof ratios);
        assert_close(ub_cycle_smooth(&cycle, &moves), log(whole), 1e-4);
        for (size_t i = 0; i < 4; i++) {
            assert_close(cycle.posterior[PROBES[i]], expected[i], 1e-6 + 1e-3 * expected[i]);
        }
    }
    ub_release(&arena);
}

TEST(the_passes_are_those_of_the_plain_chain) {
    compare(1, false, 0);
    compare(2, true, 2);
    compare(3, false, UB_CYCLE_MOST_EVIDENCE - 3);
}

TEST(without_evidence_the_chain_scores_nothing) {
    ub_arena arena = {0};
    ub_cycle cycle = ub_cycle_create(&arena, 5000);
    for (cycle.cells = 1; cycle.cells < 5000; cycle.cells = 3 * cycle.cells + 1) {
        const ub_cycle_moves moves = ub_cycle_moves_of(
            (ub_rhythm){.variability = 0.02, .irregularity = 0.1}, cycle.cells % 2);
        for (size_t t = 0; t < cycle.cells; t++) {
            cycle.ratios[t] = 1;
        }
        assert_close(ub_cycle_forward(&cycle, &moves), 0, 1e-3);
    }
    ub_release(&arena);
}

/* The truth is the integral over the amplitude, by the trapezoid rule. */
TEST(the_evidence_averages_over_the_amplitude) {
    const float variance = 0.09F;
    for (ub_isa isa = 0; isa < UB_ISA_COUNT && ub_isa_supported(isa); isa++) {
        float scores[UB_LANES], information[UB_LANES], evidence[UB_LANES];
        for (size_t i = 0; i < UB_LANES; i++) {
            information[i] = (float)(i * i) / 4;
            evidence[i] = scores[i] = information[i] * ((float)(i % 4) / 2 - 0.25F);
        }
        ub_cyclic_kernels_for(isa)->log_ratios(UB_LANES, variance, -10, information, evidence);
        for (size_t i = 0; i < UB_LANES; i++) {
            double sum = 0;
            for (int step = -300; step < 500; step++) {
                const double a = step / 100.0;
                sum += exp(a * scores[i] - a * a * information[i] / 2 -
                           (a - 1) * (a - 1) / (2 * variance));
            }
            assert_close(evidence[i], log(sum / 100 / sqrt(2 * M_PI * variance)), 1e-3);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_passes_are_those_of_the_plain_chain),
        cmocka_unit_test(without_evidence_the_chain_scores_nothing),
        cmocka_unit_test(the_evidence_averages_over_the_amplitude),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
