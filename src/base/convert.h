/* Kernels between a caller's types and strides, and packed doubles. */
#ifndef UB_BASE_CONVERT_H
#define UB_BASE_CONVERT_H

#include "base/isa.h"
#include "unbraid.h"

/* Whether values of so many bytes lie sample after sample, with nothing between them. */
static inline bool ub_data_is_packed(const unbraid_data *data, size_t bytes) {
    return (data->sample_stride == 0 && data->channel_stride == 0) ||
           (data->channel_stride == (ptrdiff_t)bytes &&
            data->sample_stride == (ptrdiff_t)(bytes * data->channels));
}

/* Asks for memory that will be read soon. The processor's own prefetcher stops at the end of each
 * page of a mapped file. */
static inline __attribute__((always_inline)) void ub_fetch_ahead(const void *place, size_t bytes) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the array, as no pointer may
    __builtin_prefetch((const void *)((uintptr_t)place + bytes));
}

typedef struct {
    /* Fills `rows` (count x channels) from `data->values`. */
    void (*read)(const unbraid_data *data, size_t first, size_t count, double *rows);

    void (*to_float)(size_t count, const double *from, float *to);
} ub_conversions;

UB_DECLARE_KERNELS(ub_conversions)

#endif
