//! The anabranch command.
