# It needs a Secret whowhere-database: the key `url`, and the database's authority as `ca.crt`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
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
                    valueFrom: {secretKeyRef: {name: whowhere-database, key: url}}
                  - {name: PGSSLMODE, value: verify-full}
                  - {name: PGSSLROOTCERT, value: /run/database/ca.crt}
                volumeMounts:
                  - {name: database, mountPath: /run/database, readOnly: true}
            volumes:
              - name: database
                secret:
                  secretName: whowhere-database
                  items: [{key: ca.crt, path: ca.crt}]
