/* The choice among instruction sets. A file named *.simd.c is compiled once for each, and its
 * header declares one table of kernels per set with UB_DECLARE_KERNELS. */
#ifndef UB_ISA_H
#define UB_ISA_H

#include <stdbool.h>

typedef enum { UB_BASELINE, UB_AVX2, UB_AVX512, UB_ISA_COUNT } ub_isa;

/* Kernels work on this many independent lanes, whatever the width of a register. */
enum { UB_LANES = 16 };

bool ub_isa_supported(ub_isa isa);

/* The widest that the processor has, unless UNBRAID_ISA (baseline or avx2) sets a lower limit. */
ub_isa ub_best_isa(void);

/* Declares the tables name_baseline, name_avx2 and name_avx512, and name_for(isa) to pick one. */
#ifdef __x86_64__
#define UB_DECLARE_KERNELS(name)                                                                   \
    extern const name name##_baseline, name##_avx2, name##_avx512;                                 \
    static inline const name *name##_for(ub_isa isa) {                                             \
        return isa == UB_AVX512 ? &name##_avx512                                                   \
               : isa == UB_AVX2 ? &name##_avx2                                                     \
                                : &name##_baseline;                                                \
    }
#else
#define UB_DECLARE_KERNELS(name)                                                                   \
    extern const name name##_baseline;                                                             \
    static inline const name *name##_for(ub_isa isa) {                                             \
        (void)isa;                                                                                 \
        return &name##_baseline;                                                                   \
    }
#endif

#endif
