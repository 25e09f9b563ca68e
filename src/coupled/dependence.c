#include "coupled/dependence.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/filter.h"
#include "solve/traits.h"

/* Sums are taken over windows of this many steps. */
enum { WINDOW = 16 };

/* Only the pairs whose innovations correlate most have their filters swapped. */
enum { MOST_PAIRS = 8 };

typedef struct {
    const ub_coupling *coupling;
    const ub_row_kernels *kernels;
    ub_signal sources;
    size_t n, warmup;
    size_t width, windows; /* floats of a row in whole windows, and their windows in all lanes */
    float *innovations;    /* n rows, 0 where a sample is not live */
    float *swapped;        /* 2 rows */
    float *live;           /* a row */
    float *sizes;          /* n x windows */
    float *gram;           /* n x n */
} tester;

static void filter(const tester *self, size_t source, size_t by, float *result) {
    float minus[UB_TAPS];
    ub_to_float(self->coupling->orders[by], self->coupling->taps + by * UB_TAPS + 1, minus);
    ub_filter_forward(self->kernels, minus, self->coupling->orders[by],
                      ub_signal_row(&self->sources, source), self->width, result);
    self->kernels->product(result, self->live, self->width, result);
}

/* Fills UB_LANES sums of a * b over the window that begins at `first`. */
static void sum_window(const float *a, const float *b, size_t first, float *restrict sums) {
    float own[UB_LANES] = {0};
    for (size_t t = first; t < first + WINDOW * UB_LANES; t += UB_LANES) {
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            own[lane] += a[t + lane] * b[t + lane];
        }
    }
    memcpy(sums, own, sizeof own);
}

/* Fills a source's innovations, and their standardised log power in each window that is all live.
 */
static void describe_source(void *context, size_t i, size_t worker) {
    (void)worker;
    const tester *self = context;
    float *innovations = self->innovations + i * self->width;
    float *sizes = self->sizes + i * self->windows;
    filter(self, i, i, innovations);
    double sum = 0;
    double count = 0;
    for (size_t first = 0; first < self->windows; first += UB_LANES) {
        float lives[UB_LANES];
        sum_window(innovations, innovations, first * WINDOW, sizes + first);
        sum_window(self->live, self->live, first * WINDOW, lives);
        for (size_t w = first; w < first + UB_LANES; w++) {
            const bool whole = lives[w - first] == WINDOW;
            sizes[w] = whole ? logf(sizes[w] + 1e-12F) : NAN;
            sum += whole ? sizes[w] : 0;
            count += whole;
        }
    }
    for (size_t w = 0; w < self->windows; w++) {
        sizes[w] = isnan(sizes[w]) ? 0 : sizes[w] - (float)(sum / count);
    }
}

static double squared_correlation(const tester *self, size_t i, size_t j) {
    const size_t n = self->n;
    const double scale = (double)self->gram[i * n + i] * self->gram[j * n + j];
    return scale > 0 ? pow(self->gram[i * n + j], 2) / scale : 0;
}

static void test_envelopes(const tester *self, ub_dependence *dependence) {
    const size_t n = self->n;
    const double pairs = (double)(n * (n - 1)) / 2;
    const double windows = (double)self->windows;
    ub_ssyrk(n, self->windows, self->sizes, self->windows, 0, self->gram);
    double sum = 0;
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < i; j++) {
            sum += squared_correlation(self, i, j);
        }
    }
    dependence->envelope_test = ub_chi_squared_score(sum * windows, pairs);
    dependence->envelope_share = sum / pairs - 1 / windows;
}

/* Fills the second swapped row with the product of the innovations, and the first with what
 * swapping the filters changes in that.
 */
static void swap_filters(const tester *self, size_t i, size_t j) {
    const float *own[2] = {self->innovations + i * self->width,
                           self->innovations + j * self->width};
    float *swapped[2] = {self->swapped, self->swapped + self->width};
    filter(self, i, j, swapped[0]);
    filter(self, j, i, swapped[1]);
    self->kernels->product(swapped[0], swapped[1], self->width, swapped[0]);
    self->kernels->product(own[0], own[1], self->width, swapped[1]);
    self->kernels->combine(ub_one_row(swapped[1]), &(float){-1}, swapped[0], self->width,
                           swapped[0]);
}

/* The standard score of the mean of a row of a pair's products. Each window counts over its own
 * size, so that loud moments do not decide alone, and among those of like loudness, as correlations
 * may differ by state. Variances are taken over runs of windows, because a resonance rings on from
 * one into the next. */
static double test_pair(const tester *self, size_t i, size_t j, const float *row) {
    enum { RUN = 3, CLASSES = 3 };
    const float *sizes[2] = {self->sizes + i * self->windows, self->sizes + j * self->windows};
    double power = 0;
    for (size_t w = 0; w < self->windows; w++) {
        power += pow(sizes[0][w] + sizes[1][w], 2) / (double)self->windows;
    }
    const double border = 0.5 * sqrt(power);
    double sums[CLASSES] = {0};
    double squares[CLASSES] = {0};
    for (size_t first = 0; first < self->windows; first += RUN * UB_LANES) {
        double runs[UB_LANES][CLASSES] = {0};
        for (size_t w = first; w < ub_min(first + RUN * UB_LANES, self->windows); w += UB_LANES) {
            float totals[UB_LANES];
            float norms[UB_LANES];
            sum_window(row, self->live, w * WINDOW, totals);
            sum_window(row, row, w * WINDOW, norms);
            for (size_t lane = 0; lane < UB_LANES; lane++) {
                const double size = sizes[0][w + lane] + sizes[1][w + lane];
                runs[lane][(size > -border) + (size > border)] +=
                    totals[lane] / sqrtf(norms[lane] + FLT_MIN);
            }
        }
        for (size_t place = 0; place < UB_LANES * CLASSES; place++) {
            const double run = runs[place / CLASSES][place % CLASSES];
            sums[place % CLASSES] += run;
            squares[place % CLASSES] += run * run;
        }
    }
    double chi_squared = 0;
    for (size_t c = 0; c < CLASSES; c++) {
        chi_squared += squares[c] > 0 ? sums[c] * sums[c] / squares[c] : 0;
    }
    return ub_chi_squared_score(chi_squared, CLASSES);
}

static void test_correlations(const tester *self, ub_dependence *dependence) {
    const size_t n = self->n;
    const size_t pairs = n * (n - 1) / 2;
    ub_ssyrk(n, self->width, self->innovations, self->width, 0, self->gram);
    double largest = 0;
    double plainest = 0;
    for (size_t round = 0; round < ub_min(pairs, MOST_PAIRS); round++) {
        size_t a = 1;
        size_t b = 0;
        for (size_t i = 1; i < n; i++) {
            for (size_t j = 0; j < i; j++) {
                if (squared_correlation(self, i, j) > squared_correlation(self, a, b)) {
                    a = i;
                    b = j;
                }
            }
        }
        self->gram[a * n + b] = 0;
        swap_filters(self, a, b);
        largest = fmax(largest, test_pair(self, a, b, self->swapped));
        plainest = fmax(plainest, test_pair(self, a, b, self->swapped + self->width));
    }
    const double allowance = 2 * log((double)pairs);
    dependence->plainly_correlated = plainest * plainest - allowance > pow(UB_CORRELATED, 2);
    dependence->correlation_test = sqrt(fmax(largest * largest - allowance, 0));
}

static unbraid_status test(ub_job *job, tester *self, ub_arena *arena, ub_dependence *dependence) {
    const size_t n = self->n;
    self->innovations = UB_NEW(arena, (n + 3) * self->width, float);
    self->sizes = UB_NEW(arena, n * self->windows, float);
    self->gram = UB_NEW(arena, n * n, float);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    self->swapped = self->innovations + n * self->width;
    self->live = self->swapped + 2 * self->width;
    for (size_t t = 0; t < self->width; t++) {
        self->live[t] = (float)(self->sources.timeline.age[t] >= (float)self->warmup);
    }
    ub_parallel(job->pool, n, describe_source, self);
    test_envelopes(self, dependence);
    test_correlations(self, dependence);
    return UNBRAID_OK;
}

unbraid_status ub_test_dependence(ub_job *job, const ub_signal *signal, const ub_coupling *coupling,
                                  ub_dependence *dependence) {
    tester self = {.coupling = coupling,
                   .kernels = ub_row_kernels_for(ub_best_isa()),
                   .n = coupling->n,
                   .warmup = ub_coupling_order(coupling),
                   .windows = signal->timeline.steps / WINDOW * UB_LANES};
    self.width = self.windows * WINDOW;
    *dependence = (ub_dependence){0};
    if (self.n < 2 || self.windows == 0) {
        return UNBRAID_OK;
    }
    ub_arena arena = {0};
    unbraid_status status = ub_signal_mix(job, signal, coupling->unmixing, self.n, &self.sources);
    if (status == UNBRAID_OK) {
        status = test(job, &self, &arena, dependence);
    }
    ub_signal_free(&self.sources);
    ub_release(&arena);
    return status;
}
