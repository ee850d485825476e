//! The sidecar's own descriptors, memory and log pipe.
