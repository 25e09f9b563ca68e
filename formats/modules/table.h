/* A module is one table of a dependency's functions. These macros make it from a list of names. */
#ifndef UB_TABLE_OF_CALLS_H
#define UB_TABLE_OF_CALLS_H

#include "platform/system.h"

#define UB_CALL_FIELD(name) __typeof__(name) *(name);
#define UB_CALL_ADDRESS(name) name,
#define UB_MODULE(type, list) UB_EXPORTED const type ub_module = {list(UB_CALL_ADDRESS)}

#endif
