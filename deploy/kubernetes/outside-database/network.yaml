apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: identity
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: identity}}
  policyTypes: [Egress]
  egress:
    # Any host at this port. Narrow it with `to: [{ipBlock: {cidr: ...}}]`.
    - ports: [{port: 5432}]
