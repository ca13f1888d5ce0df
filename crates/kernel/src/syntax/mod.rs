//! The untyped syntax tree that both front ends build.
