/* Electrodes' names and positions, and the maps between them. */
#include "base/linalg.h"
#include "check.h"
#include "report/measure/montage.h"
#include "report/measure/scalp.h"

static double degrees_apart(const char *a, const char *b) {
    double first[3];
    double second[3];
    assert_true(ub_electrode_position(a, first));
    assert_true(ub_electrode_position(b, second));
    assert_close(ub_dot(3, first, first), 1, 1e-12);
    return acos(fmin(ub_dot(3, first, second), 1)) * 180 / M_PI;
}

TEST(electrodes_divide_the_arcs_evenly) {
    const char *const arcs[][9] = {
        {"Fpz", "AFz", "Fz", "FCz", "Cz", "CPz", "Pz", "POz", "Oz"},
        {"T7", "C5", "C3", "C1", "Cz", "C2", "C4", "C6", "T8"},
        {"Fp1", "AF7", "F7", "FT7", "T7", "TP7", "P7", "PO7", "O1"},
        {"F7", "F5", "F3", "F1", "Fz", "F2", "F4", "F6", "F8"},
        {"TPP8", "CPP6", "CPP4", "CPP2", "CPPz", "CPP1", "CPP3", "CPP5", "TPP7"},
        {"Pz", "P2h", "P2", "P4h", "P4", "P6h", "P6", "P8h", "P8"},
    };
    for (size_t arc = 0; arc < 6; arc++) {
        for (size_t i = 2; i < 9; i++) {
            assert_close(degrees_apart(arcs[arc][i - 1], arcs[arc][i]),
                         degrees_apart(arcs[arc][0], arcs[arc][1]), 1e-6);
        }
    }
    assert_close(degrees_apart("Fpz", "Oz"), 180, 1e-5);
    assert_close(degrees_apart("Fp1", "Fp2"), 36, 1e-6);
    assert_close(degrees_apart("TP9", "Cz"), 112.5, 1e-6);
    double position[3];
    assert_true(ub_electrode_position("F4", position));
    assert_true(position[0] > 0 && position[1] > 0 && position[2] > 0);
}

TEST(names_as_files_spell_them) {
    const char *const same[][2] = {{"EEG FP1-REF", "Fp1"}, {"Fc5.", "FC5"}, {"cz..", "Cz"},
                                   {"T5", "P7"},           {"C3-A2", "C3"}, {"EEG.O2", "O2"},
                                   {"F4:M1", "F4"}};
    for (size_t i = 0; i < 7; i++) {
        assert_close(degrees_apart(same[i][0], same[i][1]), 0, 1e-5);
    }
    const char *const others[] = {"", "EEG", "Fp1-F7", "C11", "C0", "ECG", "ch1", "Fzz", "F", NULL};
    double position[3];
    for (size_t i = 0; i < 10; i++) {
        assert_false(ub_electrode_position(others[i], position));
    }
    unbraid_sensor sensors[5] = {0};
    ub_locate_by_name((const char *[]){"C1", "C2", "C3", "C4", "C5"}, 5, sensors);
    assert_false(sensors[0].located);
    ub_locate_by_name((const char *[]){"TP9", "AF7", "AF8", "TP10", "AUX"}, 5, sensors);
    assert_true(sensors[0].located && sensors[3].located && !sensors[4].located);
}

static double field(double right, double front) {
    return exp(-2 * (pow(right - 0.3, 2) + pow(front - 0.5, 2))) - 0.3;
}

TEST(a_map_follows_a_smooth_field) {
    const char *const names[] = {"Fp1", "Fp2", "F7", "F3", "Fz", "F4", "F8", "T7", "C3", "Cz", "C4",
                                 "T8",  "P7",  "P3", "Pz", "P4", "P8", "O1", "O2", "T3", "Oz"};
    unbraid_sensor sensors[21] = {[20] = {.unit = "fT"}};
    ub_locate_by_name(names, 21, sensors);
    ub_arena arena = {0};
    ub_scalp scalp;
    assert_int_equal(ub_scalp_plan(&arena, sensors, 21, &scalp, NULL), UNBRAID_OK);
    assert_int_equal(scalp.count, 20);
    double values[20];
    double largest = 0;
    for (size_t i = 0; i < 20; i++) {
        values[i] = field(scalp.places[2 * i], scalp.places[2 * i + 1]);
        largest = fmax(largest, fabs(values[i]));
    }
    uint8_t pixels[UB_MAP_SIDE][UB_MAP_SIDE];
    ub_scalp_draw(&scalp, values, pixels[0]);
    for (size_t row = 0; row < UB_MAP_SIDE; row++) {
        for (size_t column = 0; column < UB_MAP_SIDE; column++) {
            const double right = scalp.radius * (2.0 * (double)column / (UB_MAP_SIDE - 1) - 1);
            const double front = scalp.radius * (1 - 2.0 * (double)row / (UB_MAP_SIDE - 1));
            if (hypot(right, front) < 1) {
                assert_close((pixels[row][column] / 127.5 - 1) * largest, field(right, front),
                             0.06);
            }
        }
    }
    ub_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(electrodes_divide_the_arcs_evenly),
        cmocka_unit_test(names_as_files_spell_them),
        cmocka_unit_test(a_map_follows_a_smooth_field),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
