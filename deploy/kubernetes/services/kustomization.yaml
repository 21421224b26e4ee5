apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - gateway.yaml
  - tracker.yaml
  - detector.yaml
  - identity.yaml
  - ingress.yaml
  - network.yaml
patches:
  - path: every-service.yaml
    target: {kind: Deployment}
