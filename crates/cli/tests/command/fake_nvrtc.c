// An NVRTC of version MAJOR.0 that knows one ARCHITECTURE, and says that it has compiled anything.

int nvrtcVersion(int *major, int *minor) { *major = MAJOR, *minor = 0; return 0; }
int nvrtcGetNumSupportedArchs(int *count) { *count = 1; return 0; }
int nvrtcGetSupportedArchs(int *all) { *all = ARCHITECTURE; return 0; }
int nvrtcCreateProgram() { return 0; }
int nvrtcCompileProgram() { return 0; }
int nvrtcDestroyProgram() { return 0; }
