apiVersion: apps/v1
kind: Deployment
metadata:
  name: identity
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: identity}
  template:
    metadata:
      labels: {app.kubernetes.io/name: identity}
    spec:
      serviceAccountName: identity
      containers:
        - name: service
          image: whowhere-identity
          args:
            - serve
            - identity
            - --listen=0.0.0.0:7471
            - --metrics=0.0.0.0:7481
            - --linger-s=5
            - --tls=/run/tls
            - --callers=/run/callers/callers.json
            - --rebalance-s=30
          resources:
            requests: {cpu: 500m, memory: 384Mi}
            limits: {cpu: "2", memory: 2Gi}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: identity
---
apiVersion: v1
kind: Service
metadata:
  name: identity
spec:
  selector: {app.kubernetes.io/name: identity}
  ports: [{name: grpc, port: 7471}]
---
# The gateway balances its calls over these addresses. A replica opens its port only once it is loaded.
apiVersion: v1
kind: Service
metadata:
  name: identity-replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: identity}
  ports: [{name: grpc, port: 7471}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: identity
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: identity}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: identity
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: identity}
