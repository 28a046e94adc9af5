apiVersion: v2
name: airlock
description: Self-hosted microVM sandboxes for AI agents
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
