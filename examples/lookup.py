"""Print five recommendations for a user. It reads THAWREC_REDIS and THAWREC_NAMESPACE.

python examples/lookup.py USER [EXCLUDED_ITEM ...]
"""

import os
import sys

from thawrec.stream.redis.reader import Reader

user, *excluded_items = sys.argv[1:]
url, namespace = os.getenv("THAWREC_REDIS", "redis://127.0.0.1:6379"), os.getenv("THAWREC_NAMESPACE", "thawrec")

with Reader(url, namespace) as reader:  # create one per process; it is thread-safe
    recommendations = reader.get(user, k=5, exclude=excluded_items)

print("Popular now" if recommendations["fallback"] else f"For {user}")
for item, reason in zip(recommendations["items"], recommendations["reasons"], strict=True):
    print(f"{item} ({reason})")
