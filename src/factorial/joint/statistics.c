/* From the emissions' sums of whitened residuals to the posterior sums of sources and noise. With N
 * samples of a joint state, Z = sum r r' - N I and J = L^-1 B:
 *
 *     sum (s - m) = V J' sum r          sum (s - m)(s - m)' = N V + V J' Z J V
 *     sum e       = L^-T sum r          sum e e'            = N I + L^-T Z L^-1
 *
 * for the noise e in the emissions' directions. None of these subtracts large numbers. */
#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "factorial/joint/emissions.h"

enum { MAX_RANK = UB_MAX_CHAINS };

/* Sums in the emissions' directions. */
typedef struct {
    double *noise; /* rank x rank */
    double *cross; /* rank x (sources + 1) */
} reduced;

typedef struct {
    double count;
    size_t index[UB_MAX_CHAINS]; /* each source's state */
    double means[UB_MAX_CHAINS], variances[UB_MAX_CHAINS];
    const double *first;                       /* sum r */
    const double *inverse;                     /* L^-1, packed */
    double excess[MAX_RANK * MAX_RANK];        /* Z */
    double loadings[MAX_RANK * UB_MAX_CHAINS]; /* J */
    double pulled[MAX_RANK * UB_MAX_CHAINS];   /* Z J V + (sum r) m' */
} joint_state;

static void load_state(const ub_emissions *emissions, size_t state, const double *tally,
                       joint_state *at) {
    const size_t n = emissions->product->chains;
    const size_t rank = emissions->rank;
    at->count = tally[0];
    at->first = tally + 1;
    at->inverse = emissions->table + state * emissions->entries + 1 + rank;
    for (size_t j = 0; j < n; j++) {
        at->index[j] =
            emissions->product->factor[j].first + emissions->product->digits[state * n + j];
        at->means[j] = emissions->estimate->means[at->index[j]];
        at->variances[j] = emissions->estimate->variances[at->index[j]];
    }
    const double *moment = tally + 1 + rank;
    for (size_t a = 0; a < rank; a++) {
        for (size_t b = 0; b <= a; b++) {
            at->excess[a * rank + b] = at->excess[b * rank + a] = *moment++;
        }
        at->excess[a * rank + a] -= at->count;
    }
    ub_emissions_whitened_loadings(emissions, state, at->loadings);
    for (size_t a = 0; a < rank; a++) {
        for (size_t j = 0; j < n; j++) {
            double sum = 0;
            for (size_t b = 0; b < rank; b++) {
                sum += at->excess[a * rank + b] * at->loadings[b * n + j];
            }
            at->pulled[a * n + j] = sum * at->variances[j] + at->first[a] * at->means[j];
        }
    }
}

/* The inner product of column j of J with a strided vector. */
static double along(const ub_emissions *emissions, const joint_state *at, size_t j,
                    const double *vector, size_t stride) {
    double sum = 0;
    for (size_t a = 0; a < emissions->rank; a++) {
        sum += at->loadings[a * emissions->product->chains + j] * vector[a * stride];
    }
    return sum;
}

static void add_sources(const ub_emissions *emissions, const joint_state *at,
                        const ub_statistics *expected) {
    const size_t n = emissions->product->chains;
    double sums[UB_MAX_CHAINS];
    for (size_t i = 0; i < n; i++) {
        const double variance = at->variances[i];
        const double first = variance * along(emissions, at, i, at->first, 1);
        sums[i] = at->count * at->means[i] + first;
        double centred = 0; /* sum (s_i - m_i) s_j */
        for (size_t j = 0; j <= i; j++) {
            centred =
                variance * (along(emissions, at, i, at->pulled + j, n) + (i == j ? at->count : 0));
            expected->second[i * (n + 1) + j] += centred + at->means[i] * sums[j];
        }
        expected->second[n * (n + 1) + i] += sums[i];
        expected->counts[at->index[i]] += at->count;
        expected->firsts[at->index[i]] += first;
        expected->squares[at->index[i]] += centred - first * at->means[i];
    }
    expected->second[n * (n + 1) + n] += at->count;
}

/* to (rank x columns, `stride` apart) += L^-T from (packed). */
static void add_unwhitened(size_t rank, const double *inverse, size_t columns, const double *from,
                           double *to, size_t stride) {
    for (size_t a = 0; a < rank; a++) {
        for (size_t b = 0; b <= a; b++, inverse++) {
            for (size_t j = 0; j < columns; j++) {
                to[b * stride + j] += *inverse * from[a * columns + j];
            }
        }
    }
}

static void add_noise(const ub_emissions *emissions, const joint_state *at, const reduced *sums) {
    const size_t n = emissions->product->chains;
    const size_t rank = emissions->rank;
    add_unwhitened(rank, at->inverse, n, at->pulled, sums->cross, n + 1);
    add_unwhitened(rank, at->inverse, 1, at->first, sums->cross + n, n + 1);
    double half[MAX_RANK * MAX_RANK];
    for (size_t a = 0; a < rank; a++) {
        for (size_t b = 0; b < rank; b++) {
            double sum = 0;
            for (size_t k = b; k < rank; k++) {
                sum += at->excess[a * rank + k] * at->inverse[k * (k + 1) / 2 + b];
            }
            half[a * rank + b] = sum;
        }
        sums->noise[a * rank + a] += at->count;
    }
    add_unwhitened(rank, at->inverse, rank, half, sums->noise, rank);
}

static double mean_of(const ub_emissions *emissions, size_t channel) {
    const size_t n = emissions->estimate->sources;
    return emissions->estimate->mixing[channel * (n + 1) + n];
}

/* Takes the emissions' directions out of each column of `matrix` (channels x columns). */
static void keep_remainder(const ub_emissions *emissions, size_t columns, double *matrix,
                           double *scratch) {
    const size_t m = emissions->estimate->channels;
    ub_multiply(UB_NN, emissions->rank, columns, m, emissions->projection, matrix, scratch);
    ub_dgemm(UB_TN, m, columns, emissions->rank, -1, emissions->basis, m, scratch, columns, 1,
             matrix, columns);
}

/* With d = x - mean, and w what remains of it: `inside` (channels x rank) = sum w u', and
 * `outside` (channels x channels) = sum w w'. */
static void scatter_remainder(const ub_emissions *emissions, const double *scatter, double *inside,
                              double *outside, double *scratch) {
    const size_t m = emissions->estimate->channels;
    const double *sums = scatter + m * (m + 1);
    for (size_t a = 0; a < m; a++) {
        for (size_t b = 0; b < m; b++) {
            outside[a * m + b] =
                scatter[a * (m + 1) + b] - sums[a] * mean_of(emissions, b) -
                mean_of(emissions, a) * (sums[b] - sums[m] * mean_of(emissions, b));
        }
    }
    keep_remainder(emissions, m, outside, scratch);
    ub_multiply(UB_NT, m, emissions->rank, m, outside, emissions->projection, inside);
    ub_dgemm(UB_NN, m, m, emissions->rank, -1, inside, emissions->rank, emissions->basis, m, 1,
             outside, m);
}

double ub_emissions_common(const ub_emissions *emissions, const double *scatter) {
    const size_t m = emissions->estimate->channels;
    double common = scatter[m * (m + 1) + m] * emissions->log_density;
    if (emissions->remainder) {
        double *outside = emissions->scratch;
        scatter_remainder(emissions, scatter, outside + m * m, outside, outside + 2 * m * m);
        common -= ub_dot(m * m, outside, emissions->precision) / 2;
    }
    return common;
}

/* The noise is w + basis' e, where e = u - B s. */
static void add_remainder(const ub_emissions *emissions, const double *products,
                          const double *scatter, double *scratch, const ub_statistics *expected) {
    const size_t m = emissions->estimate->channels;
    const size_t n = emissions->estimate->sources;
    const size_t rank = emissions->rank;
    double *inside = scratch;
    scatter_remainder(emissions, scatter, inside, expected->noise, scratch + m * rank);
    for (size_t c = 0; c < m; c++) {
        for (size_t j = 0; j <= n; j++) {
            const double moment = j < n ? products[j * m + c] : scatter[m * (m + 1) + c];
            expected->cross[c * (n + 1) + j] =
                moment - mean_of(emissions, c) * expected->second[n * (n + 1) + j];
        }
    }
    keep_remainder(emissions, n + 1, expected->cross, scratch + m * rank);
    ub_dgemm(UB_NT, m, rank, n, -1, expected->cross, n + 1, emissions->loadings, n + 1, 1, inside,
             rank);
    ub_dgemm(UB_NN, m, m, rank, 1, inside, rank, emissions->basis, m, 1, expected->noise, m);
    ub_dgemm(UB_TT, m, m, rank, 1, emissions->basis, m, inside, rank, 1, expected->noise, m);
}

void ub_emissions_expect(const ub_emissions *emissions, const double *tally, const double *products,
                         const double *scatter, const ub_statistics *expected) {
    const size_t m = emissions->estimate->channels;
    const size_t n = emissions->estimate->sources;
    const size_t rank = emissions->rank;
    const size_t size = rank * (rank + n + 1);
    double *scratch = emissions->scratch + size;
    memset(emissions->scratch, 0, size * sizeof(double));
    const reduced sums = {.noise = emissions->scratch, .cross = emissions->scratch + rank * rank};
    joint_state at;
    for (size_t state = 0; state < emissions->product->states; state++) {
        if (tally[state * emissions->entries] > 0) {
            load_state(emissions, state, tally + state * emissions->entries, &at);
            add_sources(emissions, &at, expected);
            add_noise(emissions, &at, &sums);
        }
    }
    ub_mirror_lower(n + 1, expected->second);
    if (emissions->remainder) {
        add_remainder(emissions, products, scatter, scratch, expected);
    }
    ub_dgemm(UB_TN, m, n + 1, rank, 1, emissions->basis, m, sums.cross, n + 1, 1, expected->cross,
             n + 1);
    ub_multiply(UB_NN, rank, m, rank, sums.noise, emissions->basis, scratch);
    ub_dgemm(UB_TN, m, m, rank, 1, emissions->basis, m, scratch, m, 1, expected->noise, m);
    if (emissions->missing != NULL) {
        ub_statistics_impute(emissions->estimate, emissions->precision,
                             expected->second[n * (n + 1) + n], scratch, expected);
    }
}
