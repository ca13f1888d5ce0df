//! The untyped task runtime under Anabranch.
