/* Joint emissions: the Gaussian of each joint state, as seen through the channels that a sample
 * has.
 *
 * The sources reach only `rank` directions. With P the projection onto them that makes the noise
 * white, u = P (x - mean) has mean B m and covariance C = I + B V B' in a joint state with source
 * means m and variances V. All sums are of the whitened residual r = L^-1 (u - B m), C = L L',
 * which stays near 1 however small the noise, and so loses nothing to single precision. */
#ifndef UB_EMISSIONS_H
#define UB_EMISSIONS_H

#include "factorial/joint/product_chain.h"

/* Steps that the kernels take at a time, at most. */
enum { UB_EMISSION_STEPS = 32 };

typedef struct ub_emissions_kernels ub_emissions_kernels;

typedef struct {
    const ub_emissions_kernels *kernels;
    const ub_product_chain *product;
    const ub_observed *observed;
    const ub_estimate *estimate;
    const uint8_t *missing; /* channels, or NULL */
    size_t rank;
    size_t entries; /* per state: 1 + rank + the lower triangle of rank x rank */
    bool remainder; /* the channels have more directions, which hold only noise */
    bool has_gains;
    double log_density; /* of zero noise */
    double *precision;  /* channels x channels: of the noise */
    double *basis;      /* rank x channels: the directions, orthonormal under the precision */
    double *projection; /* rank x channels: P */
    double *loadings;   /* rank x (sources + 1): B, and P mean */
    double *table;      /* states x entries: -log2 det L, B m, and L^-1 */
    /* For the kernels. The last two have that many vectors for each vector of a row. */
    float *projector; /* rank x (channels + 1): P, and -P mean */
    float *vectors;   /* entries: the table */
    float *gains;     /* sources x (1 + rank): a posterior mean is the first + the rest (u - B m) */
    double *scratch;
} ub_emissions;

/* `samples` is a vector of sample numbers per step; `points` is `rank` vectors of u per step. */
struct ub_emissions_kernels {
    void (*project)(const ub_emissions *emissions, const int32_t *samples, size_t steps,
                    float *points);

    /* A row of log2 emissions per step, less what ub_emissions_common returns. */
    void (*emit)(const ub_emissions *emissions, const float *points, size_t steps, float *rows);

    /* Adds the sums of 1, r and r r' under the posteriors, laid out as `vectors`. */
    void (*tally)(const ub_emissions *emissions, const float *points, size_t steps,
                  const float *rows, float *sums);

    /* The posterior mean of the sources: that many vectors per step. Needs the gains. */
    void (*estimate)(const ub_emissions *emissions, const float *points, size_t steps,
                     const float *rows, float *sources);

    /* products (sources x channels) += those sources times the samples' values. */
    void (*correlate)(const ub_emissions *emissions, const int32_t *samples, size_t steps,
                      const float *sources, double *products);

    /* The log2 emission of one element of the points, in one joint state. */
    double (*emit_one)(const ub_emissions *emissions, const float *point, size_t state);

    /* For `count` samples from `first` on, which fill the points element by element: adds the
     * complete ones, each in its state on the path, to `tally` (states x entries) and with a
     * remainder to `products`. Returns the sum of their log2 emissions. */
    double (*tally_path)(const ub_emissions *emissions, size_t first, size_t count,
                         const float *points, const int32_t *path, double *tally, double *products);
};

UB_DECLARE_KERNELS(ub_emissions_kernels)

static inline size_t ub_emission_entries(size_t rank) {
    return 1 + rank + rank * (rank + 1) / 2;
}

/* The floats in `vectors`, and in sums like it, for any pattern. */
size_t ub_emissions_floats(const ub_product_chain *product, size_t channels);

/* Check the arena. */
ub_emissions ub_emissions_create(ub_arena *arena, const ub_product_chain *product,
                                 const ub_observed *observed, ub_isa isa);

/* Borrows the estimate. False if its noise covariance is not positive definite. */
bool ub_emissions_set(ub_emissions *emissions, ub_pool *pool, const ub_estimate *estimate,
                      const uint8_t *missing, bool gains);

/* J = L^-1 B of a joint state: rank x sources. */
void ub_emissions_whitened_loadings(const ub_emissions *emissions, size_t state, double *loadings);

/* Adds sums laid out as `vectors` to a tally (states x entries), and zeroes them. */
void ub_emissions_drain(const ub_emissions *emissions, float *sums, double *tally);

/* The part of the log-likelihood that all states share, for samples with this scatter. */
double ub_emissions_common(const ub_emissions *emissions, const double *scatter);

/* Fills all of a cleared `expected` but the likelihood and the chains' counts. */
void ub_emissions_expect(const ub_emissions *emissions, const double *tally, const double *products,
                         const double *scatter, const ub_statistics *expected);

#endif
