apiVersion: v2
name: tamis
description: Exact, fast SQL over immutable columnar segments in an object store
type: application
version: 0.1.0
appVersion: 0.1.0
# The image has no shell, so pods need Kubernetes' own sleep hook to drain.
kubeVersion: ">=1.30.0-0"
