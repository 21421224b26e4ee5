# It needs a Secret whowhere-alerts with the keys `rules.yaml` and `alerts.json`. See docs/reference/alerts.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - alerts.yaml
  - network.yaml
