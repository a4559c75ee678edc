apiVersion: apps/v1
kind: Deployment
metadata:
  name: thawrec-serve
spec:
  replicas: 2
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: thawrec
      app.kubernetes.io/component: serve
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: *labels }
      containers:
        - name: serve
          image: thawrec
          args: [serve]
          envFrom:
            - configMapRef: { name: thawrec }
          env:
            - { name: THAWREC_HOST, value: 0.0.0.0 }
            - { name: THAWREC_PORT, value: "8000" }
            - name: THAWREC_TOKEN
              valueFrom: { secretKeyRef: { name: thawrec, key: token } }
            - name: THAWREC_REDIS_PASSWORD
              valueFrom: { secretKeyRef: { name: thawrec, key: redis-password, optional: true } }
          ports:
            - { name: http, containerPort: 8000 }
          # /healthz fails while Redis is down, which a restart would not fix.
          livenessProbe:
            httpGet: { path: /openapi.json, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: thawrec
spec:
  selector:
    app.kubernetes.io/name: thawrec
    app.kubernetes.io/component: serve
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: thawrec-serve
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: thawrec
      app.kubernetes.io/component: serve
