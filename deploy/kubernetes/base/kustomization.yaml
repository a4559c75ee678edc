# thawrec on an existing Kafka and Redis. docs/kubernetes.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - consumer.yaml
  - serve.yaml
images:
  - name: thawrec
    newName: registry.example.com/thawrec
    newTag: 0.1.0
configMapGenerator:
  # Any THAWREC_* variable of docs/settings.md. A change renames the ConfigMap, which rolls the pods.
  - name: thawrec
    literals:
      - THAWREC_KAFKA=kafka:9092
      - THAWREC_REDIS=redis://redis:6379/0
      - THAWREC_SCALE=1 5
      - THAWREC_LOG_FORMAT=json
