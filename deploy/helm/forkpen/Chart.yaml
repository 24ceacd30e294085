apiVersion: v2
name: forkpen
description: Sandboxes for AI agents, as API replicas and node pods on PostgreSQL and S3
type: application
version: 0.1.0
appVersion: dev
# For appArmorProfile, and a preStop hook that sleeps.
kubeVersion: ">=1.30.0-0"
