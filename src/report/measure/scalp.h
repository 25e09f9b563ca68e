/* Patterns as pictures of the head from above, nose up. Distance from the centre is the angle from
 * the top of the head, and 1 at the equator. */
#ifndef UB_SCALP_H
#define UB_SCALP_H

#include "base/memory.h"
#include "base/status.h"

enum { UB_MAP_SIDE = 40, UB_MAP_PIXELS = UB_MAP_SIDE * UB_MAP_SIDE, UB_FEWEST_ON_MAP = 4 };

typedef struct {
    size_t count;     /* of the sensors on the map; 0 if there is none */
    size_t *channels; /* count */
    double *places;   /* count x 2: to the right, and to the nose */
    size_t *partners; /* count, if most sensors share a place: the other one there; else NULL */
    double radius;    /* the outer pixels' centres are this far from the middle */
    double *weights;  /* pixels x count: row after row, from the front left */
} ub_scalp;

/* Maps the located sensors that have the commonest unit, if there are four or more. */
unbraid_status ub_scalp_plan(ub_arena *arena, const unbraid_sensor *sensors, size_t channels,
                             ub_scalp *scalp, unbraid_error *error);

/* Interpolates `values` (count) into `pixels`: 0 and 255 are minus and plus the largest size.
 * Partners, as planar gradiometers are, measure across each other: they show their joint size. */
void ub_scalp_draw(const ub_scalp *scalp, double *values, uint8_t *pixels);

bool ub_same_unit(const unbraid_sensor *a, const unbraid_sensor *b);

#endif
