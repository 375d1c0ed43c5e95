apiVersion: v2
name: learnpolicy
description: Bounds, flushes and archives what PraisonAI agents learn
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
