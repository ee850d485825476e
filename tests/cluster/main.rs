//! The `probe` binary against a real etcd and kube-apiserver.

#![allow(clippy::unwrap_used, clippy::expect_used)]

#[path = "../support/mod.rs"]
mod support;

mod harness;
