/* Units of potential and of magnetic field, as files spell them. */
#ifndef UB_UNITS_H
#define UB_UNITS_H

/* What a value in `from` is multiplied by to be in `to`. 0 if they measure different things, and
 * NaN if either is not known. */
double ub_unit_ratio(const char *from, const char *to);

#endif
