# What the four Deployments share. Their autoscalers set the number of replicas.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {whowhere/role: service}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "7481"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {whowhere/role: service}}
          matchLabelKeys: [pod-template-hash]
      containers:
        - name: service
          ports:
            - {name: grpc, containerPort: 7471}
            - {name: metrics, containerPort: 7481}
          # The kubelet's gRPC probe cannot speak TLS.
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            # It must fail within --linger-s.
            periodSeconds: 1
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Whole folders, since a subPath would never see a renewed Secret.
          volumeMounts:
            - {name: tls, mountPath: /run/tls, readOnly: true}
            - {name: callers, mountPath: /run/callers, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: whowhere-tls, defaultMode: 0440}
        - name: callers
          secret: {secretName: whowhere-callers, defaultMode: 0440}
