/* What the commands do for EEG and MEG: sensors, labels, and the channels that cleaning spares. */
#ifndef CLI_ARTEFACTS_H
#define CLI_ARTEFACTS_H

#include "session.h"

/* The signal's sensors. NULL when out of memory. */
unbraid_sensor *sensors_of(session *self, const ub_recording *recording);

/* Gives a model the recording's units and positions, converting it if it was in other units. */
unbraid_status adopt_sensors(session *self, const ub_recording *recording, unbraid_model *model);

/* The flagged channels (channel_count), which have the signal's rate, as an array of their own. */
unbraid_status gather_channels(session *self, const ub_recording *recording, const bool *chosen,
                               unbraid_data *gathered);

/* Whether sources are labelled without being asked for. */
bool calls_for_labels(const ub_recording *recording, const unbraid_model *model);

/* With the recording's EOG, ECG and EMG channels as references. */
unbraid_status label_sources(session *self, const ub_recording *recording, unbraid_model *model);

/* Flags the signal's EOG, ECG and EMG channels if they only accompany EEG or MEG; else NULL. */
const bool *companion_channels(session *self, const ub_recording *recording);

/* Adds a source's label, confidence and reason to its JSON. */
void describe_label(session *self, json_t *item, const unbraid_model *model, size_t source);

#endif
