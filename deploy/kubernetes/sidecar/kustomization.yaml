# An example to copy: your agent, with a receiver in its pod. docs/deployment.md makes the Secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [statefulset.yaml]
configMapGenerator:
  - {name: agent-vac-receiver, files: [config.yaml]}
labels:
  - pairs: {app.kubernetes.io/name: agent}
    includeSelectors: true
