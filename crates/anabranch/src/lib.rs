//! Write a numerical program as if it were sequential, and run it on every core.
