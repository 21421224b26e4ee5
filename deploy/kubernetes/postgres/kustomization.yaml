apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - postgres.yaml
  - network.yaml
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: identity
      spec:
        template:
          spec:
            containers:
              - name: service
                env:
                  - name: WHOWHERE_IDENTITY_GALLERY
                    value: postgresql://whowhere@postgres/whowhere?sslmode=verify-full&sslrootcert=/run/tls/ca.crt
                  - name: PGPASSWORD
                    valueFrom: {secretKeyRef: {name: whowhere-postgres, key: password}}
