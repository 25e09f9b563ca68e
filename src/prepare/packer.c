#include "prepare/packer.h"

#include <string.h>

#include "base/convert.h"
#include "base/linalg.h"
#include "prepare/samples.h"

/* A tile of samples stays in the L2 cache at 256 KB. With fewer steps than the least, copying the
 * matrix would cost BLAS as much as using it. */
enum { TILE_VALUES = 1 << 15, LEAST_TILE_STEPS = 8, MOST_TILE_STEPS = 32 };

ub_packer *ub_packer_create(ub_arena *arena, const ub_pool *pool, const unbraid_data *data,
                            const ub_timeline *timeline, const double *mean, const double *matrix,
                            size_t rows) {
    const size_t channels = data->channels;
    const size_t steps =
        ub_min(ub_max(TILE_VALUES / UB_LANES / channels, LEAST_TILE_STEPS), MOST_TILE_STEPS);
    ub_packer packer = {.data = data,
                        .timeline = *timeline,
                        .rows = rows,
                        .isa = ub_best_isa(),
                        .mean = UB_COPY(arena, mean, channels, double),
                        .matrix = UB_COPY(arena, matrix, rows * channels, double),
                        .used = UB_NEW(arena, channels, double),
                        .tile_steps = steps,
                        .scratch_size = steps * (UB_LANES * (channels + rows) + channels)};
    packer.scratch = UB_NEW(arena, ub_pool_size(pool) * packer.scratch_size, double);
    for (size_t c = 0; packer.used != NULL && c < channels; c++) {
        packer.used[c] = !ub_column_is_zero(rows, channels, matrix, c);
    }
    return UB_COPY(arena, &packer, 1, ub_packer);
}

unbraid_status ub_packer_mix(ub_packer *packer, const double *matrix, size_t rows,
                             unbraid_error *error) {
    const size_t channels = packer->data->channels;
    ub_arena arena = {0};
    const double *before = UB_COPY(&arena, packer->matrix, packer->rows * channels, double);
    if (before == NULL) {
        return UB_NO_MEMORY(error);
    }
    ub_multiply(UB_NN, rows, channels, packer->rows, matrix, before, packer->matrix);
    packer->rows = rows;
    ub_release(&arena);
    return UNBRAID_OK;
}

ub_lane_steps ub_lane_steps_of(const ub_timeline *timeline, ptrdiff_t first, size_t steps) {
    ub_lane_steps lanes = {.steps = steps};
    for (size_t lane = 0; lane < UB_LANES; lane++) {
        lanes.firsts[lane] = (ptrdiff_t)ub_timeline_packed(timeline, lane, 0) + first;
    }
    return lanes;
}

/* Puts `count` centred samples UB_LANES samples apart. `room` holds them as they are read. */
static void read_lane(const ub_packer *self, ptrdiff_t first, size_t count, double *room,
                      double *centred) {
    const size_t channels = self->data->channels;
    const size_t stride = UB_LANES * channels;
    const ub_centring centring = {channels, self->mean, self->used};
    const ub_segment *segment = ub_timeline_segment(&self->timeline, first > 0 ? (size_t)first : 0);
    for (size_t done = 0; done < count;) {
        const ptrdiff_t packed = first + (ptrdiff_t)done;
        segment = packed > 0 ? ub_segment_from(&self->timeline, segment, (size_t)packed) : segment;
        const size_t offset = packed >= 0 ? (size_t)packed - segment->packed : SIZE_MAX;
        if (offset >= segment->length) {
            memset(centred + done++ * stride, 0, channels * sizeof *centred);
            continue;
        }
        const size_t run = ub_min(count - done, segment->length - offset);
        ub_sample_kernels_for(self->isa)->centre(
            centring, ub_data_view(self->data, segment->first + offset, run, room), run,
            centred + done * stride, stride, NULL);
        done += run;
    }
}

void ub_pack_lanes(const ub_packer *packer, size_t worker, const ub_lane_steps *lanes, float *rows,
                   size_t stride) {
    const size_t channels = packer->data->channels;
    double *centred = packer->scratch + worker * packer->scratch_size;
    double *projected = centred + packer->tile_steps * UB_LANES * channels;
    double *room = projected + packer->tile_steps * UB_LANES * packer->rows;
    for (size_t done = 0; done < lanes->steps; done += packer->tile_steps) {
        const size_t steps = ub_min(packer->tile_steps, lanes->steps - done);
        const size_t width = steps * UB_LANES;
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            read_lane(packer, lanes->firsts[lane] + (ptrdiff_t)done, steps, room,
                      centred + lane * channels);
        }
        ub_multiply(UB_NT, packer->rows, width, channels, packer->matrix, centred, projected);
        for (size_t row = 0; row < packer->rows; row++) {
            ub_conversions_for(packer->isa)
                ->to_float(width, projected + row * width, rows + row * stride + done * UB_LANES);
        }
    }
}
