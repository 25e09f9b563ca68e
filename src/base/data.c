#include "base/data.h"

#include <math.h>
#include <string.h>

#include "base/convert.h"
#include "base/linalg.h"

/* The prepared signal's rows are BLAS strides, which are 32-bit. */
static const size_t MAX_SAMPLES = 2000000000;

static unbraid_status check_segments(const unbraid_data *data, unbraid_error *error) {
    size_t total = 0;
    for (size_t i = 0; i < data->segments; i++) {
        if (data->segment_lengths[i] > data->samples - total) {
            return UB_FAIL(error, UNBRAID_BAD_DATA,
                           "segment %zu ends past the recording's %zu samples", i, data->samples);
        }
        total += data->segment_lengths[i];
    }
    if (total != data->samples) {
        return UB_FAIL(error, UNBRAID_BAD_DATA,
                       "the segments hold %zu samples, but the recording has %zu", total,
                       data->samples);
    }
    return UNBRAID_OK;
}

unbraid_status ub_data_check(const unbraid_data *data, unbraid_error *error) {
    if (data == NULL || (data->values == NULL && data->read == NULL) || data->samples == 0 ||
        data->channels == 0) {
        return UB_FAIL(error, UNBRAID_BAD_DATA, "the recording is empty");
    }
    if ((unsigned)data->type > UNBRAID_INT32) {
        return UB_FAIL(error, UNBRAID_BAD_DATA, "unknown value type %d", (int)data->type);
    }
    if (data->channels > UNBRAID_MAX_CHANNELS) {
        return UB_FAIL(error, UNBRAID_TOO_LARGE,
                       "%zu channels are past the limit of %d (arrays are samples x channels)",
                       data->channels, UNBRAID_MAX_CHANNELS);
    }
    if (data->samples > MAX_SAMPLES) {
        return UB_FAIL(error, UNBRAID_TOO_LARGE, "%zu samples are past the limit of %zu",
                       data->samples, MAX_SAMPLES);
    }
    if (!(data->rate >= 0 && isfinite(data->rate))) {
        return UB_FAIL(error, UNBRAID_BAD_DATA, "the rate must be positive, not %g", data->rate);
    }
    return data->segment_lengths != NULL ? check_segments(data, error) : UNBRAID_OK;
}

static bool read_watched(const void *context, size_t first, size_t count, double *rows) {
    ub_watch *watch = (ub_watch *)context;
    const unbraid_data *data = watch->original;
    if (watch->failure == 0 && data->read(data->read_context, first, count, rows)) {
        return true;
    }
    atomic_compare_exchange_strong(&watch->failure, &(size_t){0}, first + 1);
    memset(rows, 0, count * data->channels * sizeof *rows);
    return true;
}

const unbraid_data *ub_watch_data(ub_watch *watch, const unbraid_data *data) {
    atomic_init(&watch->failure, 0);
    if (data == NULL || data->values != NULL || data->read == NULL) {
        return data;
    }
    watch->original = data;
    watch->data = *data;
    watch->data.read = read_watched;
    watch->data.read_context = watch;
    return &watch->data;
}

unbraid_status ub_watch_result(const ub_watch *watch, unbraid_status status, unbraid_error *error) {
    const size_t failure = watch->failure;
    return failure == 0
               ? status
               : UB_FAIL(error, UNBRAID_READ_FAILED,
                         "the recording could not be read from sample %zu on", failure - 1);
}

void ub_data_read(const unbraid_data *data, size_t first, size_t count, double *rows) {
    if (data->values == NULL) {
        (void)data->read(data->read_context, first, count, rows); /* see ub_watch */
    } else {
        ub_conversions_for(ub_best_isa())->read(data, first, count, rows);
    }
}

const double *ub_data_view(const unbraid_data *data, size_t first, size_t count, double *room) {
    if (data->values != NULL && data->type == UNBRAID_FLOAT64 &&
        ub_data_is_packed(data, sizeof(double)) && (uintptr_t)data->values % sizeof(double) == 0) {
        return (const double *)data->values + first * data->channels;
    }
    ub_data_read(data, first, count, room);
    return room;
}

void ub_data_segment_starts(const unbraid_data *data, uint8_t *starts) {
    memset(starts, 0, data->samples);
    starts[0] = 1;
    size_t first = 0;
    for (size_t i = 0; data->segment_lengths != NULL && i < data->segments; i++) {
        if (first < data->samples) {
            starts[first] = 1;
        }
        first += data->segment_lengths[i];
    }
}

unbraid_status ub_buffer_check(unbraid_buffer buffer, unbraid_error *error) {
    if (buffer.values != NULL && buffer.type != UNBRAID_FLOAT64 && buffer.type != UNBRAID_FLOAT32) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "an output buffer must be float64 or float32");
    }
    return UNBRAID_OK;
}

void ub_buffer_write(unbraid_buffer buffer, size_t first, size_t count, const double *values) {
    if (buffer.type == UNBRAID_FLOAT64) {
        memcpy((double *)buffer.values + first, values, count * sizeof *values);
    } else {
        ub_to_float(count, values, (float *)buffer.values + first);
    }
}
