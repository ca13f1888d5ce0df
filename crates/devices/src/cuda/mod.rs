//! CUDA C through NVRTC.
