//! Dense linear algebra as Anabranch task flows.
