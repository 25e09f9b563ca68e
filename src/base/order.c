#include "base/order.h"

#include "base/linalg.h"

double ub_median(size_t count, double *values) {
    ub_sort(count, values);
    return count > 0 ? values[count / 2] : 0;
}

double ub_symmetric_median(size_t count, double *values) {
    const double upper = ub_median(count, values);
    return count > 0 ? (values[(count - 1) / 2] + upper) / 2 : 0;
}

void ub_rank_by(size_t count, const double *keys, size_t *order) {
    for (size_t i = 0; i < count; i++) {
        size_t place = i;
        for (; place > 0 && keys[order[place - 1]] > keys[i]; place--) {
            order[place] = order[place - 1];
        }
        order[place] = i;
    }
}

void ub_reorder(void *items, size_t repeats, size_t count, size_t bytes, const size_t *order) {
    for (size_t i = 0; items != NULL && i < count; i++) {
        size_t from = order[i];
        while (from < i) {
            from = order[from];
        }
        for (size_t r = 0; from != i && r < repeats; r++) {
            char *a = (char *)items + (r * count + i) * bytes;
            char *b = (char *)items + (r * count + from) * bytes;
            for (size_t byte = 0; byte < bytes; byte++) {
                const char kept = a[byte];
                a[byte] = b[byte];
                b[byte] = kept;
            }
        }
    }
}
