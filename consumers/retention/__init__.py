"""Expiry by event time: the watermark, and the compaction that removes what is below it."""
