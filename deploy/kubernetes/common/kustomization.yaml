# What the single-node and cluster bases share: the Service, and the pod that each of their workloads runs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [service.yaml]
patches:
  - path: pod.yaml
    target: {kind: Deployment|StatefulSet, name: vac-receiver}
labels:
  - pairs: {app.kubernetes.io/name: vac-receiver}
    includeSelectors: true
