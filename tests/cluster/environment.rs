//! `PROBE_*` variables beside flags.
