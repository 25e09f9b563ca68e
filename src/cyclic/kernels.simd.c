#include "cyclic/kernels.h"

#include "base/simd.h"

#define LOG2_E 1.44269504F

/* Keeps a cell that nothing reaches from dividing by zero. */
#define LEAST_MASS 1e-36F

enum { UNROLL = 4, ROWS = UB_CYCLE_LONGEST + 1 + UB_CYCLE_BAND };

static void filter(size_t count, const float *in, size_t length, const float *taps, float *out) {
    size_t t = 0;
    for (; t + UNROLL * UB_WIDTH <= count; t += UNROLL * UB_WIDTH) {
        ub_vector sums[UNROLL] = {0};
        for (size_t l = 0; l < length; l++) {
            for (size_t i = 0; i < UNROLL; i++) {
                sums[i] += taps[l] * ub_load(in + t + l + i * UB_WIDTH);
            }
        }
        for (size_t i = 0; i < UNROLL; i++) {
            ub_store(out + t + i * UB_WIDTH, ub_load(out + t + i * UB_WIDTH) + sums[i]);
        }
    }
    for (size_t l = 0; l < length; l++) {
        for (size_t i = t; i < count; i++) {
            out[i] += taps[l] * in[i + l];
        }
    }
}

static float dot(size_t count, const float *a, const float *b) {
    ub_vector sums[2] = {0};
    size_t t = 0;
    for (; t + 2 * UB_WIDTH <= count; t += 2 * UB_WIDTH) {
        sums[0] += ub_load(a + t) * ub_load(b + t);
        sums[1] += ub_load(a + t + UB_WIDTH) * ub_load(b + t + UB_WIDTH);
    }
    float sum = (float)ub_total(sums[0] + sums[1]);
    for (; t < count; t++) {
        sum += a[t] * b[t];
    }
    return sum;
}

static void add_product(size_t count, const float *a, const float *b, float *out) {
    for (size_t t = 0; t < count; t++) {
        out[t] += a[t] * b[t];
    }
}

static void log_ratios(size_t count, float variance, float least, const float *q, float *u) {
    for (size_t t = 0; t < count; t += UB_WIDTH) {
        const ub_vector score = ub_load(u + t),
                        information = ub_maximum(ub_load(q + t), ub_splat(0));
        const ub_vector spread = 1 + variance * information, excess = score - information;
        /* The posterior of the amplitude counts for its value at the bound, if its peak is below.
         */
        const ub_vector shortfall =
            ub_maximum(least - (1 + variance * score) / spread, ub_splat(0));
        ub_store(u + t, score - 0.5F / variance * spread * shortfall * shortfall -
                            0.5F * information + 0.5F * variance * excess * excess / spread -
                            0.5F / LOG2_E * ub_log2(spread));
    }
}

static void ratios(size_t count, float most, const float *in, float *out) {
    for (size_t t = 0; t < count; t += UB_WIDTH) {
        const ub_vector above = ub_maximum(ub_load(in + t), ub_splat(-most));
        ub_store(out + t, ub_exp2_inline(-LOG2_E * ub_maximum(-above, ub_splat(-most))));
    }
}

UB_INLINE void clear_ends(const ub_cycle_moves *moves, ub_vector *rows) {
    for (size_t k = 1; k <= UB_CYCLE_BAND; k++) {
        rows[moves->shortest - k] = rows[moves->longest + k] = ub_splat(0);
    }
}

UB_INLINE ub_vector changed(const float *change, const ub_vector *row) {
    ub_vector sum = change[0] * row[0];
    for (ptrdiff_t k = 1; k <= UB_CYCLE_BAND; k++) {
        sum += change[k] * (row[k] + row[-k]);
    }
    return sum;
}

static void forward(const ub_cycle_moves *restrict moves, ub_cycle_block block, const float *found,
                    float *arriving) {
    ub_vector rows[ROWS];
    clear_ends(moves, rows);
    for (size_t lane = 0; lane < UB_LANES; lane += UB_WIDTH) {
        const ub_vector entering = ub_load(found + lane);
        ub_vector total = ub_splat(LEAST_MASS);
        for (size_t d = moves->shortest; d <= moves->longest; d++) {
            const ub_vector by = ub_load(block.shares + d * block.stride + lane - d) *
                                     ub_load(block.mass + lane - d) +
                                 entering * moves->fresh[d];
            total += by;
            rows[d] = by * moves->stay[d];
        }
        ub_store(arriving + lane, total);
        const ub_vector scale = 1 / total;
        for (size_t d = moves->shortest; d <= moves->longest; d++) {
            ub_store(block.shares + d * block.stride + lane,
                     changed(moves->change, rows + d) * scale * moves->pull[d] +
                         moves->jump * moves->fresh[d]);
        }
    }
}

static void backward(const ub_cycle_moves *restrict moves, ub_cycle_block block, const float *lost,
                     float *leaving, float *onward) {
    ub_vector rows[ROWS], values[ROWS];
    clear_ends(moves, rows);
    for (size_t lane = 0; lane < UB_LANES; lane += UB_WIDTH) {
        ub_vector jumping = ub_splat(0), joint = ub_load(lost + lane);
        for (size_t d = moves->shortest; d <= moves->longest; d++) {
            const float *shares = block.shares + d * block.stride + lane;
            const ub_vector ahead = ub_load(shares + d) * ub_load(block.mass + lane + d);
            jumping += ahead * moves->fresh[d];
            joint += ahead * ub_load(shares);
            rows[d] = ahead * moves->pull[d];
        }
        ub_store(onward + lane, joint);
        const ub_vector otherwise = moves->jump * jumping + ub_load(lost + lane);
        ub_vector total = ub_splat(LEAST_MASS);
        for (size_t d = moves->shortest; d <= moves->longest; d++) {
            values[d] = changed(moves->change, rows + d) * moves->stay[d] + otherwise;
            total += values[d] * moves->fresh[d];
        }
        ub_store(leaving + lane, total);
        const ub_vector scale = 1 / total;
        for (size_t d = moves->shortest; d <= moves->longest; d++) {
            ub_store(block.shares + d * block.stride + lane, values[d] * scale);
        }
    }
}

UB_KERNELS(ub_cyclic_kernels) = {filter, dot, add_product, log_ratios, ratios, forward, backward};
