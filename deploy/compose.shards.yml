# Two shards in place of the one consumer. Each can be scaled, and has its own volume.
#
#   docker compose -f docker-compose.yml -f deploy/compose.shards.yml up --build
services:
  consumer:
    environment: { THAWREC_SHARD: 0/2 }
    volumes: ["state-0:/var/lib/thawrec"]

  consumer-1:
    extends: { file: docker-compose.yml, service: consumer }
    environment: { THAWREC_SHARD: 1/2 }
    volumes: ["state-1:/var/lib/thawrec"]

volumes:
  state-0:
  state-1:
