//! The interpreter on host memory.
