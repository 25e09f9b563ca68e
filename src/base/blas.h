/* How linalg.c calls OpenBLAS, whichever way that was built. */
#ifndef UB_BLAS_H
#define UB_BLAS_H

#include <cblas.h>

_Static_assert(sizeof(blasint) == sizeof(int),
               "this OpenBLAS was built with INTERFACE64: unbraid needs one with 32-bit integers");

/* The wheels of scipy-openblas32 put scipy_ before every name. */
#ifndef BLAS_SYMBOL_PREFIX
#define BLAS_SYMBOL_PREFIX
#endif
#define UB_PREFIX_NOW(prefix, name) prefix##name
#define UB_PREFIX(prefix, name) UB_PREFIX_NOW(prefix, name)
#define UB_BLAS_NAME(name) UB_PREFIX(BLAS_SYMBOL_PREFIX, name)

/* Every routine runs between these two, which keep it on the calling thread and apart from others
 * where it must be. They do not nest. The second takes what the first gave. */
int ub_blas_begin_routine(void);
void ub_blas_end_routine(int begun);

#define UB_BLAS(name, ...)                                                                         \
    do {                                                                                           \
        const int begun = ub_blas_begin_routine();                                                 \
        UB_BLAS_NAME(name)(__VA_ARGS__);                                                           \
        ub_blas_end_routine(begun);                                                                \
    } while (0)

#endif
