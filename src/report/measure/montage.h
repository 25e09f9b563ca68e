/* Electrode positions from their names in the 10-20, 10-10 and 10-5 systems. */
#ifndef UB_MONTAGE_H
#define UB_MONTAGE_H

#include "unbraid.h"

/* A unit vector, as in unbraid_sensor, on a sphere with Fpz, T7, Oz and T8 on its equator. Takes
 * names as files spell them: "EEG FP1-REF", "Fc5.". False if the name is no electrode's. */
bool ub_electrode_position(const char *name, double *position);

/* Locates the sensors whose names are electrodes', unless that looks like chance, as with channels
 * numbered C1, C2, C3... */
void ub_locate_by_name(const char *const *names, size_t count, unbraid_sensor *sensors);

#endif
