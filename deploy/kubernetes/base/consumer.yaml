apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: thawrec-consumer
spec:
  serviceName: thawrec-consumer
  replicas: 2
  podManagementPolicy: Parallel # replicas do not depend on each other to start; updates are still one at a time
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: thawrec
      app.kubernetes.io/component: consumer
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120 # for the final checkpoint
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch # otherwise each mount makes the checkpoints group-readable
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: *labels }
      initContainers:
        # numba reads only a writable cache, and an empty volume would hide the image's compiled kernels.
        - name: copy-kernels
          image: thawrec
          command: [cp, -R, /var/cache/thawrec/., /kernels]
          securityContext: &container-security
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 64Mi }
          volumeMounts:
            - { name: kernels, mountPath: /kernels }
      containers:
        - name: consumer
          image: thawrec
          args: [consume]
          envFrom:
            - configMapRef: { name: thawrec }
          env:
            - { name: THAWREC_STATE_DIR, value: /var/lib/thawrec }
            - { name: THAWREC_METRICS_HOST, value: 0.0.0.0 }
            - { name: THAWREC_METRICS_PORT, value: "9464" }
            - name: THAWREC_KAFKA_PASSWORD
              valueFrom: { secretKeyRef: { name: thawrec, key: kafka-password, optional: true } }
            - name: THAWREC_REDIS_PASSWORD
              valueFrom: { secretKeyRef: { name: thawrec, key: redis-password, optional: true } }
          ports:
            - { name: metrics, containerPort: 9464 }
          # /livez passes while a checkpoint loads, and while Kafka or Redis is down, which a restart would not fix.
          livenessProbe:
            httpGet: { path: /livez, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { memory: 4Gi }
          securityContext: *container-security
          volumeMounts:
            - { name: state, mountPath: /var/lib/thawrec }
            - { name: kernels, mountPath: /var/cache/thawrec }
      volumes:
        - name: kernels
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: thawrec-consumer
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a replica that is not ready must still be scraped
  selector:
    app.kubernetes.io/name: thawrec
    app.kubernetes.io/component: consumer
  ports:
    - { name: metrics, port: 9464, targetPort: metrics }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: thawrec-consumer
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: thawrec
      app.kubernetes.io/component: consumer
