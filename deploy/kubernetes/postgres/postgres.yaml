apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
spec:
  serviceName: postgres
  selector:
    matchLabels: {app.kubernetes.io/name: postgres}
  template:
    metadata:
      labels: {app.kubernetes.io/name: postgres}
    spec:
      serviceAccountName: postgres
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:18
          args:
            - postgres
            - --ssl=on
            - --ssl_cert_file=/run/tls/tls.crt
            - --ssl_key_file=/run/tls/tls.key
            # A failed statement, or its details, may hold a name.
            - --log_min_error_statement=panic
            - --log_error_verbosity=terse
          env:
            - {name: PGDATA, value: /var/lib/postgresql/18/docker}
            - {name: POSTGRES_USER, value: whowhere}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: whowhere-postgres, key: password}}
          ports: [{name: postgres, containerPort: 5432}]
          startupProbe:
            exec: {command: [pg_isready, --host=127.0.0.1, --username=whowhere]}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            exec: {command: [pg_isready, --host=127.0.0.1, --username=whowhere]}
          # PostgreSQL reads a renewed certificate only on a reload.
          livenessProbe:
            exec: {command: [pg_ctl, reload]}
            periodSeconds: 600
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql}
            - {name: tls, mountPath: /run/tls, readOnly: true}
            - {name: sockets, mountPath: /run/postgresql}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: tls
          secret: {secretName: whowhere-tls, defaultMode: 0440}
        - {name: sockets, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 20Gi}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: postgres
---
apiVersion: v1
kind: Service
metadata:
  name: postgres
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: postgres}
  ports: [{name: postgres, port: 5432}]
