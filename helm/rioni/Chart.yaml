apiVersion: v2
name: rioni
description: A REST event bus, on Kafka and Postgres or on an embedded store
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
