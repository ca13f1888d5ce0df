//! The maths functions, written in the kernel language.
