apiVersion: v2
name: unstall
description: Paces heavy writes on every node, so that they stall nobody
type: application
# Both follow the version in Cargo.toml.
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.25.0-0"
annotations:
  licenses: MIT OR Apache-2.0
