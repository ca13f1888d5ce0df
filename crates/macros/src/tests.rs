//! What the attributes refuse, and what they say.
