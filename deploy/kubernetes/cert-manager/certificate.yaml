apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: whowhere
spec:
  ca: {secretName: whowhere-authority}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: whowhere
spec:
  secretName: whowhere-tls
  issuerRef: {name: whowhere}
  dnsNames: [the-host-of-the-ingress, whowhere, postgres]
  usages: [digital signature, key encipherment, server auth]
