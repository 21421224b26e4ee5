apiVersion: apps/v1
kind: Deployment
metadata:
  name: alerts
spec:
  # A second replica would send every alert again.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: alerts}
  template:
    metadata:
      labels: {app.kubernetes.io/name: alerts}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "7481"}
    spec:
      serviceAccountName: alerts
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: alerts
          image: whowhere-alerts
          args:
            - alerts
            - /run/alerts/rules.yaml
            - --credentials=/run/alerts/alerts.json
            - --identity=identity:7471
            - --gateway=gateway:7471
            - --state=/data/alerts
            - --metrics=0.0.0.0:7481
          ports:
            - {name: metrics, containerPort: 7481}
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            initialDelaySeconds: 30
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 192Mi}
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: rules, mountPath: /run/alerts, readOnly: true}
            - {name: state, mountPath: /data}
      volumes:
        - name: rules
          secret: {secretName: whowhere-alerts, defaultMode: 0440}
        - name: state
          persistentVolumeClaim: {claimName: alerts}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: alerts
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: alerts
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
