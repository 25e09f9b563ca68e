/* Row-major matrices on OpenBLAS and its LAPACK. Call these between ub_blas_enter and
 * ub_blas_leave, as every job does. */
#ifndef UB_LINALG_H
#define UB_LINALG_H

#include "base/status.h"

/* Keeps OpenBLAS from starting threads while any call is inside, and leaves its thread count as it
 * was. Refuses a build of it that cannot be used safely; leave only after success. */
unbraid_status ub_blas_enter(unbraid_error *error);
void ub_blas_leave(void);

/* Lowers `threads` to as many as OpenBLAS can serve. Under a limit on memory it sets aside what
 * they will need there, and leaves room for the data. Call it before ub_blas_enter. */
unbraid_status ub_blas_reserve(size_t *threads, unbraid_error *error);

/* Which of a product's two factors are transposed. */
typedef enum { UB_NN, UB_NT, UB_TN, UB_TT } ub_transposes;

/* c (rows x columns) = scale op(a) op(b) + keep c. Strides are the stored row lengths. */
void ub_sgemm(ub_transposes transposes, size_t rows, size_t columns, size_t inner, float scale,
              const float *a, size_t a_stride, const float *b, size_t b_stride, float keep,
              float *c, size_t c_stride);
void ub_dgemm(ub_transposes transposes, size_t rows, size_t columns, size_t inner, double scale,
              const double *a, size_t a_stride, const double *b, size_t b_stride, double keep,
              double *c, size_t c_stride);

/* c (rows x columns) = op(a) op(b), all packed. */
void ub_multiply(ub_transposes transposes, size_t rows, size_t columns, size_t inner,
                 const double *a, const double *b, double *c);

/* The lower triangle of c (n x n) = a a' + keep c, for a of n x inner. */
void ub_ssyrk(size_t n, size_t inner, const float *a, size_t a_stride, float keep, float *c);

/* The lower triangle of c (n x n) = a' a + keep c, for packed a of inner x n. */
void ub_dsyrk_columns(size_t n, size_t inner, const double *a, double keep, double *c);

/* values[i] = w_i a w_i' for each row w_i of w. The matrices and `scratch` are n x n. */
void ub_quadratic_forms(size_t n, const double *w, const double *a, double *scratch,
                        double *values);

bool ub_column_is_zero(size_t rows, size_t columns, const double *a, size_t column);
void ub_mirror_lower(size_t n, double *a);
void ub_identity(size_t n, double *a);
double ub_dot(size_t count, const double *a, const double *b);
void ub_add_scaled(size_t count, double scale, const double *term, double *sum);
void ub_scale(size_t count, double factor, double *values);
void ub_to_float(size_t count, const double *from, float *to);

void ub_normalise_rows(size_t n, double *a); /* of n x n, to length 1 */

/* Rising. It uses neither OpenBLAS's threads nor its buffers, so it may be called anywhere. */
void ub_sort(size_t count, double *values);

/* Replaces symmetric a by its lower factor L, a = L L', with zeros above. False unless a is
 * positive definite. */
bool ub_cholesky(size_t n, double *a);

/* Replaces each of the `count` rows of b (count x n) by (L L')^-1 times it. */
void ub_cholesky_solve(size_t n, const double *factor, size_t count, double *b);

/* log det (L L'). */
double ub_cholesky_log_det(size_t n, const double *factor);

/* Inverts a positive definite matrix in place. `log_det`, of the original, may be NULL. */
bool ub_invert_symmetric(size_t n, double *a, double *log_det);

/* log |det a|, or -infinity; destroys a. `pivots` is scratch for n. */
double ub_log_abs_det(size_t n, double *a, int *pivots);

/* log sqrt det (a a') for a of rows x columns, accurate when columns differ widely in scale;
 * leaves the rows of a orthonormal. */
double ub_log_volume(size_t rows, size_t columns, double *a);

/* These allocate, and fail with UNBRAID_NO_MEMORY or UNBRAID_NUMERICAL. */

unbraid_status ub_invert(size_t n, double *a, unbraid_error *error);

/* Replaces symmetric a by its eigenvectors, one per row, with `values` falling. */
unbraid_status ub_eigen_symmetric(size_t n, double *a, double *values, unbraid_error *error);

/* Replaces any square a by rows w with w a = lambda w. A complex pair gives its real and imaginary
 * parts, as two rows. */
unbraid_status ub_left_eigenvectors(size_t n, double *a, unbraid_error *error);

/* The Moore-Penrose inverse (columns x rows) of a (rows x columns). */
unbraid_status ub_pseudo_inverse(size_t rows, size_t columns, const double *a, double *inverse,
                                 unbraid_error *error);

#endif
