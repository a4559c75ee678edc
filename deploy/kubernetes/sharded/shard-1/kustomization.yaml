apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
nameSuffix: -shard-1
labels:
  - pairs: { app.kubernetes.io/instance: shard-1 }
    includeSelectors: true
configMapGenerator:
  - { name: thawrec, behavior: merge, literals: [THAWREC_SHARD=1/2] }
patches:
  - target: { name: thawrec-serve }
    patch: "{ $patch: delete, apiVersion: v1, kind: Any, metadata: { name: any } }"
