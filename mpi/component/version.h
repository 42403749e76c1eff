/* Checks the component against the Open MPI that has loaded it. Open MPI loads a component of any version, though its windows differ in layout. */
#pragma once

/* Returns NULL if this process has the Open MPI that the component was built for, or else how they differ. */
const char *version_mismatch(void);
