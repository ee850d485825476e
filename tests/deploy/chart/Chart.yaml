apiVersion: v2
name: flink-kubernetes-operator
description: A stand-in for the Flink operator's chart, with the names and probe timings that deploy/ relies on
version: 0.0.0
