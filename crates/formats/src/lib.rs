//! Matrix Market, NumPy and table files for Anabranch.
