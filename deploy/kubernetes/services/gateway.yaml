apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gateway}
    spec:
      serviceAccountName: gateway
      containers:
        - name: service
          image: whowhere-gateway
          args:
            - serve
            - gateway
            - --listen=0.0.0.0:7471
            - --metrics=0.0.0.0:7481
            - --linger-s=5
            - --tls=/run/tls
            - --callers=/run/callers/callers.json
            - --credentials=/run/gateway/gateway.json
            - --peers=gateway-replicas:7471
            - --tracker=tracker-replicas:7471
            - --detector=detector-replicas:7471
            - --identity=identity-replicas:7471
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
          volumeMounts:
            - {name: gateway, mountPath: /run/gateway, readOnly: true}
      volumes:
        - name: gateway
          secret: {secretName: whowhere-gateway, defaultMode: 0440}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gateway
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: {app.kubernetes.io/name: gateway}
  ports: [{name: grpc, port: 7471}]
---
# Each replica finds the others at these addresses.
apiVersion: v1
kind: Service
metadata:
  name: gateway-replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: gateway}
  ports: [{name: grpc, port: 7471}]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: gateway
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: gateway}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 70}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: gateway}
