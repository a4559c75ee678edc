# Two shards of two replicas each. For more, copy a shard directory, and change COUNT in all of them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [shard-0, shard-1, serve]
