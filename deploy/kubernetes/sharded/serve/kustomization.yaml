apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
patches:
  - target: { name: thawrec-consumer }
    patch: "{ $patch: delete, apiVersion: v1, kind: Any, metadata: { name: any } }"
