"""Send a shop's events to thawrec. It reads THAWREC_KAFKA and THAWREC_NAMESPACE.

python examples/produce.py
"""

from thawrec.producers import Producer

TITLES_BY_ITEM = {"i1": "Algebra I", "i2": "Geometry", "i3": "Baking Bread"}

with Producer(scale=(1, 5)) as producer:  # on exit, waits until Kafka has acknowledged every event
    for item, title in TITLES_BY_ITEM.items():
        producer.describe_item(item, title=title, categories=[["Books"]])
    producer.rate("fred", "i1", 5)
    producer.rate("fred", "i2", 4)

    # Zoe signs up, adds a friend, and views a book.
    producer.describe_user("zoe", attributes={"age": "25-34"})
    producer.befriend("zoe", "fred")
    producer.see("zoe", "i2")
