#include "chain/regression.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/statistics.h"
#include "chain/priors.h"

void ub_factor_gram(size_t size, double *gram, double *factor) {
    /* From a few roundings of a float up to the diagonal itself. */
    double ridge = 2.5 * FLT_EPSILON;
    for (size_t attempt = 0; attempt < 8; attempt++) {
        for (size_t l = 0; l < size; l++) {
            gram[l * size + l] += ridge * fabs(gram[l * size + l]);
        }
        memcpy(factor, gram, size * size * sizeof *factor);
        if (size == 0 || ub_cholesky(size, factor)) {
            return;
        }
        ridge *= 10;
    }
    ub_identity(size, factor);
}

ub_regression ub_regression_create(ub_arena *arena, size_t width) {
    double *memory = UB_NEW(arena, 2 * width * (width + 1), double);
    if (memory == NULL) {
        return (ub_regression){0};
    }
    return (ub_regression){.width = width,
                           .gram = memory,
                           .factor = memory + width * width,
                           .target = memory + 2 * width * width,
                           .parts = memory + 2 * width * width + width};
}

void ub_regression_clear(ub_regression *regression) {
    regression->samples = regression->at_zero = 0;
    memset(regression->gram, 0, regression->width * regression->width * sizeof(double));
    memset(regression->target, 0, regression->width * sizeof(double));
}

void ub_regression_add(const ub_regression *term, ub_regression *sum) {
    sum->samples += term->samples;
    sum->at_zero += term->at_zero;
    ub_add_scaled(term->width * term->width, 1, term->gram, sum->gram);
    ub_add_scaled(term->width, 1, term->target, sum->target);
}

void ub_regression_factor(const ub_regression *regression) {
    const size_t width = regression->width;
    ub_factor_gram(width, regression->gram, regression->factor);
    for (size_t l = 0; l < width; l++) {
        const double *row = regression->factor + l * width;
        regression->parts[l] = (regression->target[l] - ub_dot(l, row, regression->parts)) / row[l];
    }
}

double ub_regression_misfit(const ub_regression *regression, const double *filter) {
    const size_t width = regression->width;
    double misfit = regression->at_zero;
    for (size_t l = 0; l < width; l++) {
        misfit += filter[l] *
                  (ub_dot(width, regression->gram + l * width, filter) - 2 * regression->target[l]);
    }
    return misfit;
}

size_t ub_regressions_choose(const ub_regression *regressions, size_t count, size_t least,
                             size_t most, double *bic) {
    size_t best = least;
    double best_bic = -INFINITY;
    for (size_t order = least; order <= most; order++) {
        double samples = 0;
        double sum = 0;
        for (const ub_regression *own = regressions; own < regressions + count; own++) {
            const double misfit = own->at_zero - ub_dot(order, own->parts, own->parts);
            sum -= own->samples / 2 * log(fmax(misfit, UB_DITHER * own->at_zero) / own->samples);
            samples += own->samples;
        }
        sum -= ub_bic_penalty(count * order, samples);
        best = sum > best_bic ? order : best;
        best_bic = fmax(best_bic, sum);
    }
    if (bic != NULL) {
        *bic = best_bic;
    }
    return best;
}

void ub_regression_solve(const ub_regression *regression, size_t order, double *filter) {
    const size_t width = regression->width;
    memset(filter, 0, width * sizeof *filter);
    for (size_t l = order; l-- > 0;) {
        double rest = regression->parts[l];
        for (size_t m = l + 1; m < order; m++) {
            rest -= regression->factor[m * width + l] * filter[m];
        }
        filter[l] = rest / regression->factor[l * width + l];
    }
}
