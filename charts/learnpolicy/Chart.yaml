apiVersion: v2
name: learnpolicy
description: Bounds, flushes and archives what PraisonAI agents learn
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.31.0-0"
