/* The row kernels against plain loops, at every count that leaves a different tail. */
#include "base/lane_fourier.h"
#include "base/linalg.h"
#include "chain/markov.h"
#include "chain/rows.h"
#include "check.h"
#include "reference.h"
#include "scores/contrasts.h"

enum { ROWS = 15, STRIDE = 5 * 1024 };

static float *random_rows(ub_arena *arena, uint64_t seed) {
    ub_random random = ub_random_stream(seed, 0);
    float *rows = UB_NEW(arena, ROWS * STRIDE, float);
    for (size_t i = 0; i < ROWS * STRIDE; i++) {
        rows[i] = (float)(2 * ub_uniform(&random) - 1);
    }
    return rows;
}

static size_t width_for(size_t count) {
    return UB_LANES * (count == ROWS ? 301 : count);
}

static void check_products(void) {
    const ub_row_kernels *kernels = ub_row_kernels_for(ub_best_isa());
    ub_arena arena = {0};
    const float *a = random_rows(&arena, 1);
    const float *b = random_rows(&arena, 2);
    float *scratch = UB_NEW(&arena, 3 * STRIDE, float);
    for (size_t count = 1; count <= ROWS; count++) {
        const size_t width = width_for(count);
        const size_t others = ROWS + 1 - count;
        double cross[ROWS * ROWS] = {0};
        double gram[ROWS * ROWS] = {0};
        kernels->cross((ub_rows){a, STRIDE, count}, (ub_rows){b, STRIDE, others}, width, cross,
                       ROWS);
        kernels->weighted_gram((ub_rows){a, STRIDE, count}, b, width, scratch, gram);
        for (size_t i = 0; i < count * ROWS; i++) {
            const size_t row = i / ROWS;
            const size_t column = i % ROWS;
            double plain = 0;
            double weighted = 0;
            for (size_t t = 0; t < width; t++) {
                plain += (double)a[row * STRIDE + t] * b[column * STRIDE + t];
                weighted += (double)a[row * STRIDE + t] * a[column * STRIDE + t] * b[t];
            }
            assert_close(cross[i], column < others ? plain : 0, 2e-4);
            if (column <= row) {
                assert_close(gram[row * count + column], weighted, 2e-4);
            }
        }
    }
    ub_release(&arena);
}

/* More rows than one panel holds, and a width of several runs. */
static void check_many_rows(void) {
    enum { COUNT = 71, WIDTH = 1040 };
    const ub_row_kernels *kernels = ub_row_kernels_for(ub_best_isa());
    ub_arena arena = {0};
    const ub_rows rows = {random_rows(&arena, 5), WIDTH, COUNT};
    double *cross = UB_NEW(&arena, COUNT * COUNT, double);
    double *gram = UB_NEW(&arena, COUNT * COUNT, double);
    kernels->cross(rows, rows, WIDTH, cross, COUNT);
    kernels->gram(rows, WIDTH, gram);
    ub_mirror_lower(COUNT, gram);
    for (size_t i = 0; i < COUNT * COUNT; i++) {
        double plain = 0;
        for (size_t t = 0; t < WIDTH; t++) {
            plain += (double)ub_row(rows, i / COUNT)[t] * ub_row(rows, i % COUNT)[t];
        }
        assert_close(cross[i], plain, 2e-4);
        assert_close(gram[i], plain, 2e-4);
    }
    ub_release(&arena);
}

/* Rounding each factor to 8 bits may add about a hundredth of the sum's own scatter, but no more.
 */
static void check_coarse_products(void) {
    enum { COUNT = 71, WIDTH = 1040 };
    const ub_row_kernels *kernels = ub_row_kernels_for(ub_best_isa());
    ub_arena arena = {0};
    const ub_rows a = {random_rows(&arena, 6), WIDTH, COUNT};
    const ub_rows b = {random_rows(&arena, 7), WIDTH, COUNT};
    double *sums = UB_NEW(&arena, COUNT * COUNT, double);
    kernels->coarse_cross(a, b, WIDTH, UB_NEW(&arena, 2 * COUNT * UB_COARSE_ROOM, float), sums);
    for (size_t i = 0; i < COUNT * COUNT; i++) {
        double plain = 0;
        double squares = 0;
        for (size_t t = 0; t < WIDTH; t++) {
            const double term = (double)ub_row(a, i / COUNT)[t] * ub_row(b, i % COUNT)[t];
            plain += term;
            squares += term * term;
        }
        assert_close((sums[i] - plain) / sqrt(squares), 0, 0.012);
    }
    ub_release(&arena);
}

static void check_combinations(void) {
    const ub_row_kernels *kernels = ub_row_kernels_for(ub_best_isa());
    ub_arena arena = {0};
    const float *a = random_rows(&arena, 3);
    const float *matrix = random_rows(&arena, 4);
    for (size_t count = 1; count <= ROWS; count++) {
        const size_t width = width_for(count);
        const ub_rows rows = {a, STRIDE, ROWS + 1 - count};
        float *projected = UB_NEW(&arena, count * width, float);
        float *combined = UB_NEW(&arena, width, float);
        kernels->project(rows, matrix, count, width, projected, width);
        kernels->combine(rows, matrix, a, width, combined);
        double total = 0;
        for (size_t i = 0; i < count * width; i++) {
            double plain = 0;
            for (size_t j = 0; j < rows.count; j++) {
                plain += (double)matrix[i / width * rows.count + j] * a[j * STRIDE + i % width];
            }
            assert_close(projected[i], plain, 1e-5);
            if (i < width) {
                assert_close(combined[i], a[i] + plain, 1e-5);
                total += a[i];
            }
        }
        assert_close(kernels->sum(a, width), total, 1e-4);
    }
    ub_release(&arena);
}

static void check_exponentials(void) {
    enum { STEPS = 250, WIDTH = STEPS * UB_LANES };
    static const float ages[WIDTH];
    static float emissions[2 * WIDTH];
    for (size_t t = 0; t < WIDTH; t++) {
        emissions[t] = 0;
        emissions[WIDTH + t] = -0.0199F * (float)t;
    }
    ub_markov_kernels_for(ub_best_isa())
        ->exponentiate(2, (ub_block){0, STEPS, ages, 0}, emissions, WIDTH);
    for (size_t t = 0; t < WIDTH; t++) {
        assert_close(emissions[t], 1, 0);
        assert_close(emissions[WIDTH + t] / exp2((double)(-0.0199F * (float)t)), 1, 2.5e-7);
    }
}

static double soft_score(double y) {
    return y / 2 + y / hypot(1, y) + 2 * (1 / hypot(1, y) - 0.75);
}

static void check_contrasts(void) {
    enum { STEPS = 32, WIDTH = STEPS * UB_LANES };
    const ub_contrast_kernels *kernels = ub_contrast_kernels_for(ub_best_isa());
    ub_arena arena = {0};
    float *row = random_rows(&arena, 5);
    float scores[WIDTH];
    float ignored[WIDTH];
    double slopes = 0;
    const ub_soft_sign form = {.linear = 0.5F, .bent = 1, .skewed = 2, .centre = 0.75F};
    const ub_soft_sums sums = kernels->soft_sign(form, row, WIDTH, scores, ignored);
    double products = 0;
    for (size_t t = 0; t < WIDTH; t++) {
        const double slope = (soft_score(row[t] + 1e-4) - soft_score(row[t] - 1e-4)) / 2e-4;
        assert_close(scores[t], soft_score(row[t]), 1e-6);
        assert_close(ignored[t], slope, 1e-6);
        slopes += slope;
        products += (soft_score(row[t]) - row[t] / 2) * row[t];
    }
    assert_close(WIDTH / 2.0 + sums.slope - 2 * sums.fall, slopes, 1e-3);
    assert_close(sums.moment + 2 * (sums.sign - 0.75 * sums.value), products, 1e-3);
    kernels->tiles(row, STEPS, 1e-3F, scores, ignored, &slopes);
    for (size_t t = 0; t < WIDTH; t += 37) {
        const float step = 0.02F;
        row[t] += step;
        const double above = kernels->tiles(row, STEPS, 1e-3F, ignored, ignored, &slopes);
        row[t] -= 2 * step;
        const double below = kernels->tiles(row, STEPS, 1e-3F, ignored, ignored, &slopes);
        row[t] += step;
        assert_close(scores[t], (below - above) / (2 * step), 2e-3);
    }
    ub_release(&arena);
}

static void check_lane_squares(void) {
    enum { COUNT = 7, WIDTH = 41 * UB_LANES };
    ub_arena arena = {0};
    const float *a = random_rows(&arena, 6);
    const float *b = random_rows(&arena, 7);
    double squares[COUNT][COUNT] = {0};
    double products[COUNT][COUNT] = {0};
    double totals[COUNT][COUNT] = {0};
    double lanes[COUNT][COUNT][UB_LANES] = {0};
    ub_row_kernels_for(ub_best_isa())
        ->square_lanes((ub_rows){a, STRIDE, COUNT}, (ub_rows){b, STRIDE, COUNT}, WIDTH,
                       (ub_lane_sums){*totals, *squares, *products});
    for (size_t entry = 0; entry < COUNT * COUNT; entry++) {
        for (size_t t = 0; t < WIDTH; t++) {
            lanes[entry / COUNT][entry % COUNT][t % UB_LANES] +=
                (double)a[entry / COUNT * STRIDE + t] * b[entry % COUNT * STRIDE + t];
        }
    }
    for (size_t i = 0; i < COUNT; i++) {
        for (size_t j = 0; j < COUNT; j++) {
            double total = 0;
            for (size_t lane = 0; lane < UB_LANES; lane++) {
                total += lanes[i][j][lane];
            }
            assert_close(totals[i][j], total, 1e-4);
            assert_close(squares[i][j], i != j ? ub_dot(UB_LANES, lanes[i][j], lanes[i][j]) : 0,
                         1e-4);
            assert_close(products[i][j], i > j ? ub_dot(UB_LANES, lanes[i][j], lanes[j][i]) : 0,
                         1e-4);
        }
    }
    ub_release(&arena);
}

TEST(squares_of_each_lanes_products) {
    on_each_isa(check_lane_squares);
}

TEST(inner_products) {
    on_each_isa(check_products);
    on_each_isa(check_many_rows);
    on_each_isa(check_coarse_products);
}

TEST(linear_combinations) {
    on_each_isa(check_combinations);
}

static void check_lane_transforms(void) {
    const ub_lane_fourier_kernels *kernels = ub_lane_fourier_kernels_for(ub_best_isa());
    ub_arena arena = {0};
    const float *frames = random_rows(&arena, 7);
    for (size_t length = 4; length <= 256; length *= 2) {
        float *roots = UB_NEW(&arena, length, float);
        float *spectra = UB_NEW(&arena, length * UB_LANES, float);
        kernels->plan(length, roots);
        kernels->transform(length, roots, frames, spectra);
        for (size_t i = 0; i < length * UB_LANES; i++) {
            const size_t frequency = i / UB_LANES / 2;
            double plain = 0;
            for (size_t t = 0; t < length; t++) {
                const double angle = -2 * M_PI * (double)(frequency * t) / (double)length;
                plain += frames[t * UB_LANES + i % UB_LANES] *
                         (i / UB_LANES % 2 == 0 ? cos(angle) : sin(angle));
            }
            assert_close(spectra[i], plain, 2e-5);
        }
    }
    ub_release(&arena);
}

TEST(each_lanes_frame_is_transformed) {
    on_each_isa(check_lane_transforms);
}

TEST(exponentials_are_exact_to_single_precision) {
    on_each_isa(check_exponentials);
}

TEST(the_starts_scores_are_derivatives) {
    on_each_isa(check_contrasts);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inner_products),
        cmocka_unit_test(squares_of_each_lanes_products),
        cmocka_unit_test(linear_combinations),
        cmocka_unit_test(each_lanes_frame_is_transformed),
        cmocka_unit_test(exponentials_are_exact_to_single_precision),
        cmocka_unit_test(the_starts_scores_are_derivatives),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
