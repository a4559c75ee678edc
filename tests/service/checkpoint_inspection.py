"""Checkpoint contents in a form that is independent of the order in which IDs were interned."""

from thawrec.consumers.checkpointing.file_format import Checkpoint
from thawrec.consumers.checkpointing.store import NEWEST_FILENAME, PREVIOUS_FILENAME
from thawrec.models.state.interaction_table import TOMBSTONE_FLAG

COUNT_FIELDS = ("ratings", "interactions", "links", "users", "items", "rejected", "events")


def get_counts(status):
    return {name: status[name] for name in COUNT_FIELDS}


def read_latest_checkpoint(directory):
    try:
        return Checkpoint.read(directory / NEWEST_FILENAME)
    except FileNotFoundError:  # the writer is, or was killed, between the two renames of a rotation
        return Checkpoint.read(directory / PREVIOUS_FILENAME)


def read_stored_state(directory):
    store = read_latest_checkpoint(directory).snapshot.store
    user_ids, item_ids = store.users, store.items

    def get_edges(table, target_ids):
        rows = zip(*(column.tolist() for column in table.drop_tombstones()), strict=True)
        return {(user_ids[source], target_ids[target]): (value, ts) for source, target, value, ts in rows}

    def get_profiles(table, ids):
        return {entity_id: document for entity_id, document in zip(ids, table.documents, strict=True) if document}

    interaction_rows = zip(*(column.tolist() for column in store.interactions), strict=True)
    return {
        "interactions": {
            (user_ids[user], item_ids[item], store.interaction_types[type_code], ts)
            for user, item, type_code, ts in interaction_rows
            if type_code < TOMBSTONE_FLAG
        },
        "aliases": {pair: row for pair, row in get_edges(store.aliases, user_ids).items() if all(pair)},
        "users": set(filter(None, user_ids)),
        "erased": set(store.erased_id_hashes),
        "ratings": get_edges(store.ratings, item_ids),
        "seen": get_edges(store.seen, item_ids),
        "links": get_edges(store.links, user_ids),
        "user profiles": get_profiles(store.user_profiles, user_ids),
        "item profiles": get_profiles(store.item_profiles, item_ids),
    }


def find_files_containing(directory, text):
    """Search the raw bytes of every file. This covers checkpoints, because they are not compressed."""
    try:
        return [path for path in directory.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]
    except FileNotFoundError:  # a checkpoint was rotated during the search
        return find_files_containing(directory, text)
