# One receiver, with SQLite and the vCons on a persistent volume. docs/deployment.md makes the Secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [statefulset.yaml]
components: [../common]
configMapGenerator:
  - {name: vac-receiver, files: [config.yaml]}
