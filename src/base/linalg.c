/* LAPACK is column-major, so it sees the transpose of each matrix here. */
#include "base/linalg.h"

#include <math.h>
#include <string.h>

#include "base/blas.h"
#include "base/memory.h"

/* The trailing size_t arguments are Fortran's hidden string lengths. */
void UB_BLAS_NAME(dpotrf_)(const char *triangle, const int *n, double *a, const int *stride,
                           int *info, size_t);
void UB_BLAS_NAME(dpotri_)(const char *triangle, const int *n, double *a, const int *stride,
                           int *info, size_t);
void UB_BLAS_NAME(dpotrs_)(const char *triangle, const int *n, const int *count, const double *a,
                           const int *a_stride, double *b, const int *b_stride, int *info, size_t);
void UB_BLAS_NAME(dlasrt_)(const char *order, const int *n, double *values, int *info, size_t);
void UB_BLAS_NAME(dgetrf_)(const int *rows, const int *columns, double *a, const int *stride,
                           int *pivots, int *info);
void UB_BLAS_NAME(dgesv_)(const int *n, const int *count, double *a, const int *a_stride,
                          int *pivots, double *b, const int *b_stride, int *info);
void UB_BLAS_NAME(dsyevd_)(const char *job, const char *triangle, const int *n, double *a,
                           const int *stride, double *values, double *work, const int *work_size,
                           int *integers, const int *integer_size, int *info, size_t, size_t);
void UB_BLAS_NAME(dgeev_)(const char *left_job, const char *right_job, const int *n, double *a,
                          const int *stride, double *real, double *imaginary, double *left,
                          const int *left_stride, double *right, const int *right_stride,
                          double *work, const int *work_size, int *info, size_t, size_t);
void UB_BLAS_NAME(dgelss_)(const int *rows, const int *columns, const int *count, double *a,
                           const int *a_stride, double *b, const int *b_stride, double *singular,
                           const double *cutoff, int *rank, double *work, const int *work_size,
                           int *info);

static CBLAS_TRANSPOSE first(ub_transposes transposes) {
    return transposes == UB_TN || transposes == UB_TT ? CblasTrans : CblasNoTrans;
}

static CBLAS_TRANSPOSE second(ub_transposes transposes) {
    return transposes == UB_NT || transposes == UB_TT ? CblasTrans : CblasNoTrans;
}

/* BLAS prints a complaint about a stride of 0, even for an empty matrix. */
static int stride(size_t length) {
    return (int)ub_max(length, 1);
}

void ub_sgemm(ub_transposes transposes, size_t rows, size_t columns, size_t inner, float scale,
              const float *a, size_t a_stride, const float *b, size_t b_stride, float keep,
              float *c, size_t c_stride) {
    UB_BLAS(cblas_sgemm, CblasRowMajor, first(transposes), second(transposes), (int)rows,
            (int)columns, (int)inner, scale, a, stride(a_stride), b, stride(b_stride), keep, c,
            stride(c_stride));
}

void ub_dgemm(ub_transposes transposes, size_t rows, size_t columns, size_t inner, double scale,
              const double *a, size_t a_stride, const double *b, size_t b_stride, double keep,
              double *c, size_t c_stride) {
    UB_BLAS(cblas_dgemm, CblasRowMajor, first(transposes), second(transposes), (int)rows,
            (int)columns, (int)inner, scale, a, stride(a_stride), b, stride(b_stride), keep, c,
            stride(c_stride));
}

void ub_multiply(ub_transposes transposes, size_t rows, size_t columns, size_t inner,
                 const double *a, const double *b, double *c) {
    ub_dgemm(transposes, rows, columns, inner, 1, a, first(transposes) == CblasTrans ? rows : inner,
             b, second(transposes) == CblasTrans ? inner : columns, 0, c, columns);
}

void ub_ssyrk(size_t n, size_t inner, const float *a, size_t a_stride, float keep, float *c) {
    UB_BLAS(cblas_ssyrk, CblasRowMajor, CblasLower, CblasNoTrans, (int)n, (int)inner, 1, a,
            stride(a_stride), keep, c, stride(n));
}

void ub_dsyrk_columns(size_t n, size_t inner, const double *a, double keep, double *c) {
    UB_BLAS(cblas_dsyrk, CblasRowMajor, CblasLower, CblasTrans, (int)n, (int)inner, 1, a, stride(n),
            keep, c, stride(n));
}

void ub_quadratic_forms(size_t n, const double *w, const double *a, double *scratch,
                        double *values) {
    ub_multiply(UB_NN, n, n, n, w, a, scratch);
    for (size_t i = 0; i < n; i++) {
        values[i] = ub_dot(n, scratch + i * n, w + i * n);
    }
}

bool ub_column_is_zero(size_t rows, size_t columns, const double *a, size_t column) {
    bool zero = true;
    for (size_t i = 0; i < rows && zero; i++) {
        zero = a[i * columns + column] == 0;
    }
    return zero;
}

void ub_mirror_lower(size_t n, double *a) {
    enum { STRIP = 8 }; /* rows that fill a cache line of each row above */
    for (size_t first = 0; first < n; first += STRIP) {
        const size_t end = ub_min(first + STRIP, n);
        for (size_t j = 0; j < end; j++) {
            for (size_t i = ub_max(first, j + 1); i < end; i++) {
                a[j * n + i] = a[i * n + j];
            }
        }
    }
}

void ub_identity(size_t n, double *a) {
    memset(a, 0, n * n * sizeof *a);
    for (size_t i = 0; i < n; i++) {
        a[i * n + i] = 1;
    }
}

double ub_dot(size_t count, const double *a, const double *b) {
    const int begun = ub_blas_begin_routine();
    const double product = UB_BLAS_NAME(cblas_ddot)((int)count, a, 1, b, 1);
    ub_blas_end_routine(begun);
    return product;
}

void ub_add_scaled(size_t count, double scale, const double *term, double *sum) {
    for (size_t i = 0; i < count; i++) {
        sum[i] += scale * term[i];
    }
}

void ub_scale(size_t count, double factor, double *values) {
    for (size_t i = 0; i < count; i++) {
        values[i] *= factor;
    }
}

void ub_sort(size_t count, double *values) {
    const int size = (int)count;
    int info = 0;
    UB_BLAS_NAME(dlasrt_)("I", &size, values, &info, 1);
}

void ub_normalise_rows(size_t n, double *a) {
    for (double *row = a; row < a + n * n; row += n) {
        ub_scale(n, 1 / sqrt(ub_dot(n, row, row)), row);
    }
}

void ub_to_float(size_t count, const double *from, float *to) {
    for (size_t i = 0; i < count; i++) {
        to[i] = (float)from[i];
    }
}

bool ub_cholesky(size_t n, double *a) {
    const int size = (int)n;
    const int row = stride(n);
    int info = 0;
    UB_BLAS(dpotrf_, "U", &size, a, &row, &info, 1);
    for (size_t i = 0; i < n; i++) {
        memset(a + i * n + i + 1, 0, (n - i - 1) * sizeof *a);
        if (!isfinite(a[i * n + i])) {
            return false;
        }
    }
    return info == 0;
}

void ub_cholesky_solve(size_t n, const double *factor, size_t count, double *b) {
    const int size = (int)n;
    const int row = stride(n);
    const int vectors = (int)count;
    int info = 0;
    UB_BLAS(dpotrs_, "U", &size, &vectors, factor, &row, b, &row, &info, 1);
}

double ub_cholesky_log_det(size_t n, const double *factor) {
    double sum = 0;
    for (size_t i = 0; i < n; i++) {
        sum += 2 * log(factor[i * n + i]);
    }
    return sum;
}

bool ub_invert_symmetric(size_t n, double *a, double *log_det) {
    if (!ub_cholesky(n, a)) {
        return false;
    }
    if (log_det != NULL) {
        *log_det = ub_cholesky_log_det(n, a);
    }
    const int size = (int)n;
    const int row = stride(n);
    int info = 0;
    UB_BLAS(dpotri_, "U", &size, a, &row, &info, 1);
    ub_mirror_lower(n, a);
    return info == 0;
}

double ub_log_abs_det(size_t n, double *a, int *pivots) {
    const int size = (int)n;
    const int row = stride(n);
    int info = 0;
    UB_BLAS(dgetrf_, &size, &size, a, &row, pivots, &info);
    double sum = 0;
    for (size_t i = 0; i < n; i++) {
        sum += log(fabs(a[i * n + i]));
    }
    return sum;
}

double ub_log_volume(size_t rows, size_t columns, double *a) {
    double sum = 0;
    for (size_t i = 0; i < rows; i++) {
        double *row = a + i * columns;
        /* Gram-Schmidt, twice: the second round removes what rounding left of the large columns. */
        for (size_t j = 0; j < 2 * i; j++) {
            const double *earlier = a + j % i * columns;
            const double shared = ub_dot(columns, row, earlier);
            UB_BLAS(cblas_daxpy, (int)columns, -shared, earlier, 1, row, 1);
        }
        const int measuring = ub_blas_begin_routine();
        const double norm = UB_BLAS_NAME(cblas_dnrm2)((int)columns, row, 1);
        ub_blas_end_routine(measuring);
        UB_BLAS(cblas_dscal, (int)columns, 1 / norm, row, 1);
        sum += log(norm);
    }
    return sum;
}

/* LAPACK's iterations may print or spin on NaN. */
static bool all_finite(size_t count, const double *values) {
    bool finite = true;
    for (size_t i = 0; i < count; i++) {
        finite = finite && isfinite(values[i]);
    }
    return finite;
}

/* Frees the scratch memory and turns LAPACK's code into a status. */
static unbraid_status conclude(ub_arena *scratch, int info, const char *failure,
                               unbraid_error *error) {
    const bool no_memory = scratch->failed;
    ub_release(scratch);
    if (no_memory) {
        return UB_NO_MEMORY(error);
    }
    return info == 0 ? UNBRAID_OK : UB_FAIL(error, UNBRAID_NUMERICAL, "%s", failure);
}

unbraid_status ub_invert(size_t n, double *a, unbraid_error *error) {
    ub_arena scratch = {0};
    double *factors = UB_COPY(&scratch, a, n * n, double);
    int *pivots = UB_NEW(&scratch, n, int);
    int info = -1;
    if (!scratch.failed && all_finite(n * n, a)) {
        const int size = (int)n;
        const int row = stride(n);
        ub_identity(n, a);
        UB_BLAS(dgesv_, &size, &size, factors, &row, pivots, a, &row, &info);
    }
    return conclude(&scratch, info, "a matrix is singular", error);
}

unbraid_status ub_eigen_symmetric(size_t n, double *a, double *values, unbraid_error *error) {
    const int size = (int)n;
    const int row = stride(n);
    const int work_size = 1 + 6 * size + 2 * size * size;
    const int integer_size = 3 + 5 * size;
    ub_arena scratch = {0};
    double *work = UB_NEW(&scratch, (size_t)work_size, double);
    int *integers = UB_NEW(&scratch, (size_t)integer_size, int);
    int info = -1;
    if (!scratch.failed && all_finite(n * n, a)) {
        /* LAPACK's values rise, so decompose the negative. */
        UB_BLAS(cblas_dscal, size * size, -1, a, 1);
        UB_BLAS(dsyevd_, "V", "U", &size, a, &row, values, work, &work_size, integers,
                &integer_size, &info, 1, 1);
        UB_BLAS(cblas_dscal, size, -1, values, 1);
    }
    return conclude(&scratch, info, "an eigendecomposition failed", error);
}

unbraid_status ub_left_eigenvectors(size_t n, double *a, unbraid_error *error) {
    const int size = (int)n;
    const int row = stride(n);
    const int work_size = 64 * row;
    ub_arena scratch = {0};
    double *matrix = UB_COPY(&scratch, a, n * n, double);
    double *values = UB_NEW(&scratch, 2 * n, double);
    double *work = UB_NEW(&scratch, (size_t)work_size, double);
    int info = -1;
    if (!scratch.failed && all_finite(n * n, a)) {
        UB_BLAS(dgeev_, "N", "V", &size, matrix, &row, values, values + n, NULL, &row, a, &row,
                work, &work_size, &info, 1, 1);
    }
    return conclude(&scratch, info, "an eigendecomposition failed", error);
}

unbraid_status ub_pseudo_inverse(size_t rows, size_t columns, const double *a, double *inverse,
                                 unbraid_error *error) {
    const size_t longer = ub_max(rows, columns);
    const int work_size = (int)(70 * longer + 70);
    ub_arena scratch = {0};
    double *factors = UB_COPY(&scratch, a, rows * columns, double);
    double *solutions = UB_NEW(&scratch, columns * longer, double);
    double *singular = UB_NEW(&scratch, longer, double);
    double *work = UB_NEW(&scratch, (size_t)work_size, double);
    int info = -1;
    if (!scratch.failed && all_finite(rows * columns, a)) {
        /* Solving a' z = unit vector j in the least-squares sense gives row j of the inverse. */
        const int equations = (int)columns;
        const int unknowns = (int)rows;
        const int a_row = stride(columns);
        const int b_row = stride(longer);
        const double cutoff = 1e-14;
        int rank = 0;
        for (size_t j = 0; j < columns; j++) {
            solutions[j * longer + j] = 1;
        }
        UB_BLAS(dgelss_, &equations, &unknowns, &equations, factors, &a_row, solutions, &b_row,
                singular, &cutoff, &rank, work, &work_size, &info);
        for (size_t j = 0; j < columns; j++) {
            memcpy(inverse + j * rows, solutions + j * longer, rows * sizeof *inverse);
        }
    }
    return conclude(&scratch, info, "a singular value decomposition failed", error);
}
