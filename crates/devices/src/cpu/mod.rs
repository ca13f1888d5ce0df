//! Kernels as C on vector lanes, built by the system compiler.
