//! Objects that the operator cannot read.
