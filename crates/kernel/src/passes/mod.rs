//! Rewrites of the IR that every target shares.
