//! Prints a kernel as C for the CPU, OpenCL, CUDA or HIP.
