//! From a syntax tree and a signature to a validated kernel.
