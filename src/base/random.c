#include "base/random.h"

#include <math.h>

ub_random ub_random_stream(uint64_t seed, uint64_t stream) {
    ub_random random = {seed};
    random.state = ub_random_bits(&random) ^ stream;
    random.state = ub_random_bits(&random);
    return random;
}

double ub_gaussian(ub_random *random) {
    const double radius = sqrt(-2 * log(1 - ub_uniform(random)));
    return radius * cos(2 * M_PI * ub_uniform(random));
}

size_t ub_categorical(ub_random *random, const double *weights, size_t count) {
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        total += weights[i];
    }
    double remaining = ub_uniform(random) * total;
    size_t drawn = 0;
    for (size_t i = 0; i < count && remaining >= 0; i++) {
        if (weights[i] > 0) {
            drawn = i;
            remaining -= weights[i];
        }
    }
    return drawn;
}
