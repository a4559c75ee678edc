"""Build a film site's screens. It reads THAWREC_KAFKA, THAWREC_REDIS and THAWREC_NAMESPACE.

python examples/screens.py produce    send a catalog and some ratings
python examples/screens.py show       print the screens, once 'thawrec consume --scale 1 5' has read them
"""

import os
import sys

from thawrec.producers import Producer
from thawrec.stream.redis.key_schema import Recommendations
from thawrec.stream.redis.reader import Reader

FILMS_BY_GENRE_AND_CERTIFICATE = {
    ("Animation", "U"): ["Toy Story", "Up", "Cars", "Coco"],
    ("Horror", "18"): ["Alien", "The Thing", "Psycho", "The Shining"],
    ("Comedy", "15"): ["Airplane!", "Groundhog Day", "Superbad", "Hot Fuzz"],
}


def produce_events() -> None:
    with Producer(scale=(1, 5)) as producer:
        for (genre, certificate), films in FILMS_BY_GENRE_AND_CERTIFICATE.items():
            for film in films:
                producer.describe_item(film, title=film, categories=[[genre]], attributes={"certificate": certificate})
                for fan in range(10):
                    producer.rate(f"{genre}-fan-{fan}", film, 5)
        producer.rate("zoe", "Airplane!", 5)
        producer.set_filter("kid", ["certificate:U", "certificate:PG"])


def print_screens(reader: Reader) -> None:
    def print_row(heading: str, recommendations: Recommendations) -> None:
        titles = reader.titles(recommendations["items"])
        print(f"  {heading}: {', '.join(titles.get(item, item) for item in recommendations['items'])}")

    print("Home")
    print_row("For you", reader.get("zoe", k=3))
    print_row("More for you", reader.get("zoe", k=3, offset=3))
    print_row("Trending", reader.get_list("trending", k=3))
    print_row("Animation", reader.get_list("category:animation"))

    print("Product page of Alien")
    print_row("More like this", reader.get_similar("Alien", k=3))
    print_row("Less frightening", reader.get_similar("Alien", k=3, filter=["-certificate:18"]))

    print("Basket")  # of a visitor who has sent no event
    print_row("Goes well with Up and Cars", reader.get("visitor-17", k=3, seed=["Up", "Cars"]))

    print("Child's profile")  # the stored filter applies, without a parameter
    print_row("For the child", reader.get("kid"))


match sys.argv[1:]:
    case ["produce"]:
        produce_events()
    case ["show"]:
        url = os.getenv("THAWREC_REDIS", "redis://127.0.0.1:6379")
        with Reader(url, os.getenv("THAWREC_NAMESPACE", "thawrec")) as list_reader:
            print_screens(list_reader)
    case _:
        sys.exit(__doc__)
