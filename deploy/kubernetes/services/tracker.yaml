apiVersion: apps/v1
kind: Deployment
metadata:
  name: tracker
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tracker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tracker}
    spec:
      serviceAccountName: tracker
      containers:
        - name: service
          image: whowhere-tracker
          args:
            - serve
            - tracker
            - --listen=0.0.0.0:7471
            - --metrics=0.0.0.0:7481
            - --linger-s=5
            - --tls=/run/tls
            - --callers=/run/callers/callers.json
            - --rebalance-s=30
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tracker
---
apiVersion: v1
kind: Service
metadata:
  name: tracker
spec:
  selector: {app.kubernetes.io/name: tracker}
  ports: [{name: grpc, port: 7471}]
---
# The gateway balances its calls over these addresses. A replica opens its port only once it is loaded.
apiVersion: v1
kind: Service
metadata:
  name: tracker-replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: tracker}
  ports: [{name: grpc, port: 7471}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: tracker
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: tracker}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tracker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: tracker}
