/* The shell's patterns, for Windows: *, ?, [sets] with ranges and !, and \ to escape. */
#ifndef UB_FNMATCH_H
#define UB_FNMATCH_H

#define FNM_CASEFOLD 1
#define FNM_NOMATCH 1
#define fnmatch ub_fnmatch

int fnmatch(const char *pattern, const char *text, int flags);

#endif
