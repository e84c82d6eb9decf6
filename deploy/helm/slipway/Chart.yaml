apiVersion: v2
name: slipway
description: A self-service portal for distributed training on Kubernetes
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
keywords: [gpu, training, scheduler]
