#include "modules/sndfile_calls.h"

UB_MODULE(ub_sndfile, UB_SNDFILE_CALLS);
