/* The kernels of every instruction set against plain complex arithmetic, on seeded sizes. */
#include <complex.h>
#include <string.h>

#include "base/base64.h"
#include "base/random.h"
#include "check.h"
#include "convolutive/align.h"
#include "convolutive/clusters.h"

enum { MOST = 8, FRAMES = 131, DRAWS = 12 };

typedef double complex number;

static number at(const ub_complex *value, size_t lane) {
    return value->re[lane] + I * value->im[lane];
}

typedef struct {
    ub_random random;
    size_t size;
    ub_complex values[MOST][FRAMES];
    const ub_complex *list[MOST];
    ub_complex scratch[2 * MOST];
    ub_real weights[MOST][FRAMES];
    ub_complex factors[MOST * MOST * MOST]; /* of the scatter under each row of weights */
} problem;

static ub_stack stack_of(const problem *self) {
    return (ub_stack){self->list, self->size, FRAMES};
}

static number scatter_of(const problem *self, size_t weights, size_t i, size_t k, size_t lane) {
    number sum = 0;
    for (size_t t = 0; t < FRAMES; t++) {
        sum += self->weights[weights][t].lane[lane] * at(&self->values[i][t], lane) *
               conj(at(&self->values[k][t], lane));
    }
    return sum / FRAMES;
}

static number covariance_of(const ub_complex *factor, size_t size, size_t i, size_t k,
                            size_t lane) {
    number sum = 0;
    for (size_t l = 0; l <= ub_min(i, k); l++) {
        sum += at(factor + i * size + l, lane) * conj(at(factor + k * size + l, lane));
    }
    return sum;
}

static void draw(problem *self, uint64_t seed, const ub_complex_kernels *kernels) {
    self->random = ub_random_stream(seed, 0);
    self->size = 1 + seed % MOST;
    for (size_t i = 0; i < self->size; i++) {
        self->list[i] = self->values[i];
        for (size_t k = 0; k < FRAMES * UB_LANES; k++) {
            ub_complex *value = &self->values[i][k / UB_LANES];
            const size_t lane = k % UB_LANES;
            value->re[lane] = (float)ub_gaussian(&self->random);
            value->im[lane] =
                (float)ub_gaussian(&self->random) + self->values[0][k / UB_LANES].re[lane];
            self->weights[i][k / UB_LANES].lane[lane] = (float)exp(ub_gaussian(&self->random));
        }
    }
    for (size_t j = 0; j < self->size; j++) {
        ub_complex *factor = self->factors + j * self->size * self->size;
        kernels->scatter(stack_of(self), self->weights[j], factor);
        kernels->cholesky(self->size, 0, 0, factor);
    }
}

static void on_all(void (*check)(problem *self, ub_isa isa)) {
    static problem self;
    for (ub_isa isa = 0; isa < UB_ISA_COUNT; isa++) {
        for (uint64_t seed = 0; ub_isa_supported(isa) && seed < DRAWS; seed++) {
            draw(&self, seed, ub_complex_kernels_for(isa));
            check(&self, isa);
        }
    }
}

static void check_factor(problem *self, ub_isa isa) {
    (void)isa;
    const size_t n = self->size;
    for (size_t i = 0; i < n * n * UB_LANES; i++) {
        const size_t lane = i / (n * n);
        assert_at_most(cabs(covariance_of(self->factors, n, i / n % n, i % n, lane) -
                            scatter_of(self, 0, i / n % n, i % n, lane)),
                       1e-4);
    }
}

TEST(the_factor_is_that_of_the_weighted_scatter) {
    on_all(check_factor);
}

static void check_filter(problem *self, ub_isa isa) {
    const ub_complex_kernels *kernels = ub_complex_kernels_for(isa);
    ub_complex result[FRAMES];
    ub_real powers[FRAMES];
    kernels->combine(stack_of(self), self->values[0], result);
    const ub_real mean = kernels->power(stack_of(self), powers);
    const ub_real bits = kernels->mean_log(FRAMES, powers);
    for (size_t lane = 0; lane < UB_LANES; lane++) {
        double total = 0;
        double logs = 0;
        for (size_t t = 0; t < FRAMES; t++) {
            number sum = 0;
            double power = 0;
            for (size_t i = 0; i < self->size; i++) {
                sum += at(&self->values[0][i], lane) * at(&self->values[i][t], lane);
                power += pow(cabs(at(&self->values[i][t], lane)), 2);
            }
            assert_at_most(cabs(at(result + t, lane) - sum), 1e-4);
            assert_close(powers[t].lane[lane], power, 1e-4);
            total += power / FRAMES;
            logs += log2(power) / FRAMES;
        }
        assert_close(mean.lane[lane], total, 1e-3);
        assert_close(bits.lane[lane], logs, 1e-4);
    }
}

TEST(filters_and_powers_are_plain_sums) {
    on_all(check_filter);
}

static number product_of(size_t size, const ub_complex *a, const ub_complex *b, size_t lane) {
    number sum = 0;
    for (size_t k = 0; k < size; k++) {
        sum += at(a + k, lane) * at(b + k, lane);
    }
    return sum;
}

/* At the maximum, V_j w_j^H is source j's pattern in the rows of W, and 0 in those of the taps. The
 * last row that a sweep sets meets that exactly, and W times the patterns is the identity. */
static void check_projection(problem *self, ub_isa isa) {
    const size_t size = self->size;
    const size_t rank = 1 + ub_random_bits(&self->random) % size;
    const size_t taps = size - rank;
    ub_complex patterns[MOST * MOST] = {0};
    ub_complex rows[MOST * MOST];
    ub_real log_det = {0};
    ub_real movement;
    for (size_t i = 0; i < rank; i++) {
        patterns[i * rank + i] = ub_one();
    }
    ub_complex_kernels_for(isa)->project(&(ub_projection){
        size, rank, rank, 3, self->factors, patterns, &log_det, rows, &movement, self->scratch});
    for (size_t lane = 0; lane < UB_LANES; lane++) {
        for (size_t i = 0; i < size; i++) {
            number sum = i >= taps ? -at(patterns + (rank - 1) * rank + i - taps, lane) : 0;
            for (size_t k = 0; k < size; k++) {
                sum += scatter_of(self, rank - 1, i, k, lane) *
                       conj(at(rows + (rank - 1) * size + k, lane));
            }
            assert_at_most(cabs(sum), 1e-3);
        }
        for (size_t j = 0; j < rank; j++) {
            for (size_t i = 0; i < rank; i++) {
                assert_at_most(
                    cabs(product_of(rank, rows + j * size + taps, patterns + i * rank, lane) -
                         (i == j)),
                    1e-4);
            }
        }
        if (rank == 2) {
            const number det = at(patterns, lane) * at(patterns + 3, lane) -
                               at(patterns + 1, lane) * at(patterns + 2, lane);
            assert_close(log_det.lane[lane], -log2(cabs(det)), 1e-4);
        }
    }
}

TEST(projection_meets_its_stationary_equations) {
    on_all(check_projection);
}

/* With the weights as variances: (sum v R) z = x, so the sources' images add up to x. */
static void check_wiener(problem *self, ub_isa isa) {
    static ub_complex solved[MOST][FRAMES];
    static ub_complex scratch[(MOST + 2) * MOST * MOST];
    const size_t n = self->size;
    ub_complex *series[MOST];
    for (size_t i = 0; i < n; i++) {
        series[i] = solved[i];
    }
    ub_cluster_group group = {stack_of(self), n, self->factors, self->weights[0],
                              .scratch = scratch};
    ub_cluster_kernels_for(isa)->solve(&group, series);
    group.x.series = (const ub_complex *const *)series;
    number sums[FRAMES] = {0};
    const size_t lane = ub_random_bits(&self->random) % UB_LANES;
    for (size_t j = 0; j < n; j++) {
        ub_complex image[FRAMES];
        group.shapes = self->factors + j * n * n;
        group.values = self->weights[j];
        ub_cluster_kernels_for(isa)->image(&group, n - 1, image);
        for (size_t t = 0; t < FRAMES; t++) {
            number plain = 0;
            for (size_t k = 0; k < n; k++) {
                plain += covariance_of(group.shapes, n, n - 1, k, lane) * at(&solved[k][t], lane);
            }
            assert_at_most(cabs(at(image + t, lane) - self->weights[j][t].lane[lane] * plain),
                           1e-4);
            sums[t] += at(image + t, lane);
        }
    }
    for (size_t t = 0; t < FRAMES; t++) {
        assert_at_most(cabs(sums[t] - at(&self->values[n - 1][t], lane)), 1e-3);
    }
}

TEST(the_wiener_images_add_up_to_the_mixture) {
    on_all(check_wiener);
}

static double distance_of(const problem *self, size_t source, size_t t, size_t lane) {
    const size_t n = self->size;
    const ub_complex *factor = self->factors + source * n * n;
    number white[MOST];
    double distance = 0;
    for (size_t i = 0; i < n; i++) {
        white[i] = at(&self->values[i][t], lane);
        for (size_t k = 0; k < i; k++) {
            white[i] -= at(factor + i * n + k, lane) * white[k];
        }
        white[i] /= at(factor + i * n + i, lane);
        distance += pow(cabs(white[i]), 2);
    }
    return distance;
}

static void check_posteriors(problem *self, ub_isa isa) {
    static ub_real values[MOST][FRAMES];
    static ub_real distances[MOST][FRAMES];
    memcpy(values, self->weights, sizeof values);
    (void)ub_cluster_kernels_for(isa)->assign(&(ub_cluster_group){
        stack_of(self), self->size, self->factors, values[0], distances[0], self->scratch});
    for (size_t t = 0; t < FRAMES; t++) {
        const size_t lane = t % UB_LANES;
        double terms[MOST] = {0};
        double total = 0;
        for (size_t j = 0; j < self->size; j++) {
            terms[j] = self->weights[j][t].lane[lane] *
                       pow(distance_of(self, j, t, lane), -(double)self->size);
            total += terms[j];
        }
        for (size_t j = 0; j < self->size; j++) {
            assert_close(values[j][t].lane[lane], terms[j] / total, 1e-4);
        }
    }
}

TEST(posteriors_follow_the_angular_density) {
    on_all(check_posteriors);
}

TEST(smoothing_is_a_triangle) {
    enum { GROUPS = 4, MIDDLE = 29 };
    for (size_t i = 0; i < 4 * UB_ISA_COUNT; i++) {
        ub_real frames[2][GROUPS] = {0};
        ub_real result[GROUPS];
        frames[0][MIDDLE / UB_LANES].lane[MIDDLE % UB_LANES] = 3;
        const ub_isa isa = ub_isa_supported(i / 4) ? i / 4 : UB_BASELINE;
        const double reach = 1U << (i % 4);
        ub_plane_kernels_for(isa)->smooth((ub_smoothing){i % 4, true, 0.5F}, GROUPS,
                                          (const ub_real *[]){frames[0], frames[1], frames[1]},
                                          (ub_real[6 * GROUPS]){0}, result);
        for (size_t bin = 0; bin < GROUPS * UB_LANES; bin++) {
            const double height = fmax(reach - fabs((double)bin - MIDDLE), 0) / (reach * reach);
            assert_close(result[bin / UB_LANES].lane[bin % UB_LANES], 0.5 + height, 1e-6);
        }
    }
}

TEST(spectra_return_to_their_waves) {
    ub_job job = {0};
    for (uint64_t seed = 0; seed < DRAWS; seed++) {
        ub_arena arena = {0};
        ub_random random = ub_random_stream(seed, 0);
        const size_t length = ub_frame_length(400 * ub_uniform(&random));
        const ub_waves waves =
            ub_waves_create(&arena, 2, 1 + ub_random_bits(&random) % (1U << (seed + 3)));
        const ub_waves back = ub_waves_create(&arena, 2, waves.samples);
        for (size_t i = 0; i < 2 * waves.samples; i++) {
            waves.values[i] = (float)ub_gaussian(&random);
        }
        ub_spectra spectra;
        assert_int_equal(ub_spectra_of(&job, &arena, &waves, length, seed, &spectra), 0);
        assert_int_equal(ub_synthesise(&job, &spectra, &back), 0);
        for (size_t i = 0; i < 2 * waves.samples; i++) {
            assert_close(back.values[i], waves.values[i], 1e-5);
        }
        ub_release(&arena);
    }
}

/* Source j is loud in the frames t with t % rows == j, and each bin has them in a random rotation.
 */
TEST(alignment_undoes_shuffled_bins) {
    ub_job job = {0};
    for (size_t rows = 2; rows < 6; rows++) {
        ub_arena arena = {0};
        ub_random random = ub_random_stream(rows, 0);
        const ub_grid grid = ub_grid_of(160, 4000);
        const ub_planes powers = ub_planes_create(&arena, grid, rows);
        ub_complex *names = UB_NEW(&arena, grid.groups * rows, ub_complex);
        for (size_t bin = 0; bin < grid.bins; bin++) {
            const size_t turn = ub_random_bits(&random) % rows;
            for (size_t i = 0; i < rows * grid.frames; i++) {
                const size_t source = (i % rows + turn) % rows;
                names[bin / UB_LANES * rows + i % rows].im[bin % UB_LANES] = (float)source;
                ub_plane_frame(&powers, i % rows, i / rows)[bin / UB_LANES].lane[bin % UB_LANES] =
                    (float)(ub_uniform(&random) * (i / rows % rows == source ? 5 : 1));
            }
        }
        assert_int_equal(ub_align(&job, (ub_alignment){&powers, NULL, names, rows, 1}), 0);
        for (size_t i = 0; i < grid.bins * rows; i++) {
            assert_true(names[i / rows / UB_LANES * rows + i % rows].im[i / rows % UB_LANES] ==
                        names[i % rows].im[0]);
        }
        ub_release(&arena);
    }
}

TEST(base64_gives_the_examples_of_its_standard) {
    const char *const texts[] = {"", "Zg==", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
    for (size_t count = 0; count < 7; count++) {
        char text[9] = "";
        uint8_t bytes[6] = {0};
        ub_base64_encode((const uint8_t *)"foobar", count, text);
        assert_string_equal(text, texts[count]);
        assert_true(ub_base64_decode(text, count, bytes));
        assert_int_equal(memcmp(bytes, "foobar", count), 0);
    }
    assert_false(ub_base64_decode("Zm!v", 3, (uint8_t[3]){0}));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_factor_is_that_of_the_weighted_scatter),
        cmocka_unit_test(filters_and_powers_are_plain_sums),
        cmocka_unit_test(projection_meets_its_stationary_equations),
        cmocka_unit_test(the_wiener_images_add_up_to_the_mixture),
        cmocka_unit_test(posteriors_follow_the_angular_density),
        cmocka_unit_test(smoothing_is_a_triangle),
        cmocka_unit_test(spectra_return_to_their_waves),
        cmocka_unit_test(alignment_undoes_shuffled_bins),
        cmocka_unit_test(base64_gives_the_examples_of_its_standard),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
