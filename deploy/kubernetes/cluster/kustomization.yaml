# Replicas that share one PostgreSQL database and deliver to a webhook. docs/deployment.md makes the Secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, autoscaler.yaml, disruption-budget.yaml]
components: [../common]
configMapGenerator:
  - {name: vac-receiver, files: [config.yaml]}
