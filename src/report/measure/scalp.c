#include "report/measure/scalp.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "report/measure/traces.h"

/* More sensors than this are thinned: the map has too few pixels to show them. */
enum { MOST_SENSORS = 512 };

/* Lets two sensors share a place, and costs the others little of their own value. */
static const double RIDGE = 1e-4;

/* On the map: a millimetre of a head. */
static const double SAME_PLACE = 0.007;

bool ub_same_unit(const unbraid_sensor *a, const unbraid_sensor *b) {
    return strcmp(a->unit != NULL ? a->unit : "", b->unit != NULL ? b->unit : "") == 0;
}

static bool has_place(const unbraid_sensor *sensor) {
    const double size = ub_dot(3, sensor->position, sensor->position);
    return sensor->located && size > 0 && isfinite(size);
}

static void choose_sensors(const unbraid_sensor *sensors, size_t channels, ub_scalp *scalp) {
    size_t most = 0;
    const unbraid_sensor *commonest = sensors;
    for (size_t c = 0; c + most < channels; c++) {
        size_t alike = 0;
        for (size_t other = c; has_place(&sensors[c]) && other < channels; other++) {
            alike += has_place(&sensors[other]) && ub_same_unit(&sensors[c], &sensors[other]);
        }
        commonest = alike > most ? &sensors[c] : commonest;
        most = ub_max(most, alike);
    }
    for (size_t c = 0, seen = 0; c < channels && most >= UB_FEWEST_ON_MAP; c++) {
        if (has_place(&sensors[c]) && ub_same_unit(&sensors[c], commonest) &&
            seen++ % ub_divide_up(most, MOST_SENSORS) == 0) {
            const double *position = sensors[c].position;
            const double distance = atan2(hypot(position[0], position[1]), position[2]) / M_PI_2;
            const double direction = atan2(position[1], position[0]);
            scalp->places[2 * scalp->count] = distance * cos(direction);
            scalp->places[2 * scalp->count + 1] = distance * sin(direction);
            scalp->radius = fmax(scalp->radius, 1.05 * distance);
            scalp->channels[scalp->count++] = c;
        }
    }
}

/* `partners` has room for the count. A sensor on its own is its own partner. */
static void pair_sensors(ub_scalp *scalp, size_t *partners) {
    size_t paired = 0;
    for (size_t i = 0; i < scalp->count; i++) {
        const double *place = scalp->places + 2 * i;
        partners[i] = i;
        for (size_t other = 0; other < i; other++) {
            if (partners[other] == other && partners[i] == i &&
                hypot(place[0] - scalp->places[2 * other],
                      place[1] - scalp->places[2 * other + 1]) < SAME_PLACE) {
                partners[i] = other;
                partners[other] = i;
                paired += 2;
            }
        }
    }
    scalp->partners = 2 * paired > scalp->count ? partners : NULL;
}

/* Multiquadrics about as wide as the sensors are apart, and a constant. Unlike splines of higher
 * order, they stay level beyond the outer sensors. */
static void fill_basis(const ub_scalp *scalp, double x, double y, double *basis) {
    const double width_squared = 1.5 / (double)scalp->count;
    for (size_t i = 0; i < scalp->count; i++) {
        const double across = x - scalp->places[2 * i];
        const double along = y - scalp->places[2 * i + 1];
        basis[i] = -sqrt(across * across + along * along + width_squared);
    }
    basis[scalp->count] = 1;
}

unbraid_status ub_scalp_plan(ub_arena *arena, const unbraid_sensor *sensors, size_t channels,
                             ub_scalp *scalp, unbraid_error *error) {
    *scalp = (ub_scalp){.channels = UB_NEW(arena, channels, size_t),
                        .places = UB_NEW(arena, 2 * channels, double),
                        .radius = 1};
    if (arena->failed) {
        return UB_NO_MEMORY(error);
    }
    choose_sensors(sensors, channels, scalp);
    const size_t count = scalp->count;
    if (count == 0) {
        return UNBRAID_OK;
    }
    const size_t terms = count + 1;
    double *system = UB_NEW(arena, terms * terms, double);
    double *bases = UB_NEW(arena, UB_MAP_PIXELS * terms, double);
    size_t *partners = UB_NEW(arena, count, size_t);
    scalp->weights = UB_NEW(arena, UB_MAP_PIXELS * count, double);
    if (arena->failed) {
        return UB_NO_MEMORY(error);
    }
    pair_sensors(scalp, partners);
    for (size_t i = 0; i < count; i++) {
        fill_basis(scalp, scalp->places[2 * i], scalp->places[2 * i + 1], system + i * terms);
        system[i * terms + i] += RIDGE;
        system[count * terms + i] = 1;
    }
    UB_TRY(ub_invert(terms, system, error));
    const double step = 2 * scalp->radius / (UB_MAP_SIDE - 1);
    for (size_t row = 0; row < UB_MAP_SIDE; row++) {
        for (size_t column = 0; column < UB_MAP_SIDE; column++) {
            fill_basis(scalp, (double)column * step - scalp->radius,
                       scalp->radius - (double)row * step,
                       bases + (row * UB_MAP_SIDE + column) * terms);
        }
    }
    ub_dgemm(UB_NN, UB_MAP_PIXELS, count, terms, 1, bases, terms, system, terms, 0, scalp->weights,
             count);
    return UNBRAID_OK;
}

void ub_scalp_draw(const ub_scalp *scalp, double *values, uint8_t *pixels) {
    double largest = 0;
    for (size_t i = 0; i < scalp->count; i++) {
        if (scalp->partners != NULL && scalp->partners[i] >= i) {
            const size_t other = scalp->partners[i];
            values[i] = values[other] = hypot(values[i], other > i ? values[other] : 0);
        }
        largest = fmax(largest, fabs(values[i]));
    }
    for (size_t pixel = 0; pixel < UB_MAP_PIXELS; pixel++) {
        const double value = ub_dot(scalp->count, scalp->weights + pixel * scalp->count, values);
        pixels[pixel] = ub_height(largest > 0 ? value / largest : 0, -1, 1);
    }
}
