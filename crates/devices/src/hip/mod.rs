//! HIP through hiprtc or clang.
