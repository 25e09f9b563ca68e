#include "base/isa.h"

#include <stdlib.h>
#include <string.h>

bool ub_isa_supported(ub_isa isa) {
#ifdef __x86_64__
    if (isa == UB_AVX512) {
        return __builtin_cpu_supports("avx512f");
    }
    if (isa == UB_AVX2) {
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    }
#endif
    return isa == UB_BASELINE;
}

ub_isa ub_best_isa(void) {
    const char *limit = getenv("UNBRAID_ISA");
    if (!ub_isa_supported(UB_AVX2) || (limit != NULL && strcmp(limit, "baseline") == 0)) {
        return UB_BASELINE;
    }
    if (!ub_isa_supported(UB_AVX512) || (limit != NULL && strcmp(limit, "avx2") == 0)) {
        return UB_AVX2;
    }
    return UB_AVX512;
}
