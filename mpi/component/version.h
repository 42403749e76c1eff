/* Checks the component against the Open MPI that has loaded it. That loads one of any version, and their windows differ in layout. */
#pragma once

/* Returns NULL if this process has the Open MPI that the component was built for, or else how they differ. */
const char *version_mismatch(void);
