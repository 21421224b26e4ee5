apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: whowhere
resources:
  - services
components:
  - postgres # or outside-database
  # - cert-manager
  # - alerts
images:
  - {name: whowhere-gateway, newName: registry.example.com/whowhere-gateway, newTag: 0.1.0}
  - {name: whowhere-tracker, newName: registry.example.com/whowhere-tracker, newTag: 0.1.0}
  - {name: whowhere-detector, newName: registry.example.com/whowhere-detector, newTag: 0.1.0}
  - {name: whowhere-identity, newName: registry.example.com/whowhere-identity, newTag: 0.1.0}
  - {name: whowhere-alerts, newName: registry.example.com/whowhere-alerts, newTag: 0.1.0}
