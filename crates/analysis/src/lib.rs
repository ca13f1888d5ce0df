//! Reports on the traces of Anabranch runs.
