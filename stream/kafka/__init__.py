"""The Kafka source, the dead-letter topic, and the consumer group that assigns users to replicas."""
