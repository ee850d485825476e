//! Kubeconfig files and credential plugins, as kubectl takes them.
