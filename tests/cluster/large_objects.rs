//! Objects as large as etcd allows.
