apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: alerts
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: alerts}}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
      ports: [{port: 7481}]
  egress:
    - to:
        - podSelector: {matchLabels: {app.kubernetes.io/name: identity}}
        - podSelector: {matchLabels: {app.kubernetes.io/name: gateway}}
      ports: [{port: 7471}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    # Any host at the usual ports of HTTP, SMTP and MQTT. Add your receivers' own ports, and narrow it with
    # `to: [{ipBlock: {cidr: ...}}]`.
    - ports: [{port: 80}, {port: 443}, {port: 25}, {port: 465}, {port: 587}, {port: 1883}, {port: 8883}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: from-alerts
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [identity, gateway]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/name: alerts}}
      ports: [{port: 7471}]
