/* Electrode positions from their names in the 10-20, 10-10 and 10-5 systems. */
#ifndef UB_MONTAGE_H
#define UB_MONTAGE_H

#include "base/memory.h"
#include "unbraid.h"

/* A unit vector, as in unbraid_sensor, on a sphere with Fpz, T7, Oz and T8 on its equator. Takes
 * names as files spell them: "EEG FP1-REF", "Fc5.". False if the name is no electrode's. */
bool ub_electrode_position(const char *name, double *position);

/* Locates the sensors whose names are electrodes', unless that looks like chance, as with channels
 * numbered C1, C2, C3... */
void ub_locate_by_name(const char *const *names, size_t count, unbraid_sensor *sensors);

/* The model's names for the channels, or else the data's; or NULL. */
static inline const char *const *ub_names_of(const unbraid_model *model, const unbraid_data *data) {
    return model->channel_names != NULL ? (const char *const *)model->channel_names
                                        : data->channel_names;
}

/* The channels' sensors. What `given` (which may be NULL) lacks comes from the model, and positions
 * else from the names. Check the arena. */
unbraid_sensor *ub_sensors_of(ub_arena *arena, const unbraid_model *model, const unbraid_data *data,
                              const unbraid_sensor *given);

#endif
