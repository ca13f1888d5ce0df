//! Runs a kernel one operation at a time: the oracle, the fallback and the race checker.
