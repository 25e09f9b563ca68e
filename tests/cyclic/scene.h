/* A small recording of two hearts in white noise. bench/hearts.py has the realistic ones. */
#ifndef TESTS_CYCLIC_SCENE_H
#define TESTS_CYCLIC_SCENE_H

#include "base/memory.h"
#include "unbraid.h"

#define MOTHER_PERIOD 0.79
#define FOETAL_PERIOD 0.43
#define FIRST_BEAT 0.2

/* Beat j of either heart is at FIRST_BEAT + j periods. */
unbraid_data two_hearts(ub_arena *arena, size_t leads, double seconds, double rate, uint64_t seed);

unbraid_settings cyclic_settings(int threads);

/* These assert success. */
unbraid_model *fitted(const unbraid_data *data, int threads);
unbraid_beats *beats_of(const unbraid_model *model, const unbraid_data *data, int threads);

#endif
