# cert-manager issues and renews whowhere-tls, from the authority of `whowhere access secrets --cert-manager`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - certificate.yaml
replacements:
  - source: {kind: Ingress, name: gateway, fieldPath: spec.rules.0.host}
    targets:
      - select: {kind: Certificate}
        fieldPaths: [spec.dnsNames.0]
