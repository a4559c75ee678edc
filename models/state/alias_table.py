"""Resolves each user to the account that receives their feedback, independent of the order of `alias` events."""

import numpy as np
from numpy.typing import NDArray

from ..numeric.arrays import NO_INDICES, BoolArray, IndexArray, TimestampArray, ensure_capacity, sort_unique
from .edge_table import EdgeTable

MAX_ALIAS_DEPTH = 8
"""An id that does not reach an account within this many aliases, as in a cycle, remains its own account."""


class AliasTable:
    """An alias belongs to the user with the newest claim to it, and through that user to their account.

    An erasure of the alias voids the claims up to its timestamp. Two claims with the same timestamp void each other.

    Attributes:
        claims: An edge from a user to each alias that they ever named. An erasure follows all of them.
    """

    def __init__(self) -> None:
        self.claims = EdgeTable()
        self._parents: IndexArray = NO_INDICES  # by user: the newest claimant, or -1
        self._accounts: IndexArray = NO_INDICES  # by user: the account if it is another user, or -1

    def reserve(self, user_count: int) -> None:
        self.claims.reserve(user_count, user_count)
        self._parents = ensure_capacity(self._parents, user_count, -1)
        self._accounts = ensure_capacity(self._accounts, user_count, -1)

    def get_accounts(self, users: IndexArray) -> IndexArray:
        """Return the account of each of `users`, which is the user itself unless it is an alias."""
        if not len(self.claims):
            return users
        accounts = self._accounts[users]
        return np.where(accounts < 0, users, accounts)

    def get_members(self, accounts: IndexArray) -> tuple[NDArray[np.int64], IndexArray]:
        """Return (offsets, users): `users[offsets[n] : offsets[n + 1]]` are the ids that resolve to `accounts[n]`."""
        if not len(self.claims):
            return np.arange(len(accounts) + 1), accounts
        rows = np.flatnonzero(self._accounts[accounts] < 0)
        levels = [(rows, accounts[rows])]
        while len(levels[-1][0]):
            parent_rows, children = self._find_children(levels[-1][1])
            rows = levels[-1][0][parent_rows]
            is_member = self._accounts[children] == accounts[rows]
            levels.append((rows[is_member], children[is_member]))
        rows, members = map(np.concatenate, zip(*levels, strict=True))
        order = np.argsort(rows, kind="stable")
        return np.searchsorted(rows[order], np.arange(len(accounts) + 1)), members[order]

    def has_alias_relation(self, users: IndexArray) -> BoolArray:
        """Return whether each of `users` is an alias or has one."""
        has_relation: BoolArray = self._parents[users] >= 0
        has_relation[self._find_children(users)[0]] = True
        return has_relation

    def update_accounts(self, aliases: IndexArray, erased_at: TimestampArray) -> tuple[IndexArray, IndexArray]:
        """Resolve `aliases` again, after their claims or their erasure times changed.

        Returns:
            The users whose account changed, in ascending order, and their previous accounts.
        """
        aliases = sort_unique(aliases[self.claims.by_target.degrees[aliases] > 0])
        if not len(aliases):
            return NO_INDICES, NO_INDICES
        self._update_parents(aliases, erased_at)
        descendants = [aliases]
        while len(descendants) <= MAX_ALIAS_DEPTH and len(descendants[-1]):
            descendants.append(self._find_children(descendants[-1])[1])
        users = sort_unique(np.concatenate(descendants))
        previous_accounts, accounts = self.get_accounts(users), users
        for _ in range(MAX_ALIAS_DEPTH):
            accounts = np.where(self._parents[accounts] < 0, accounts, self._parents[accounts])
        self._accounts[users] = np.where((self._parents[accounts] < 0) & (accounts != users), accounts, -1)
        is_changed = self.get_accounts(users) != previous_accounts
        return users[is_changed], previous_accounts[is_changed]

    def _update_parents(self, aliases: IndexArray, erased_at: TimestampArray) -> None:
        claims = self.claims.columns.take(self.claims.find_rows(aliases, as_target=True))
        claims = claims.take(np.lexsort((claims.ts, claims.target)))
        is_last_of_alias = np.append(claims.target[1:] != claims.target[:-1], True)
        is_tie = np.append(False, ~is_last_of_alias[:-1] & (claims.ts[1:] == claims.ts[:-1]))
        is_valid = ~is_tie & (claims.ts > erased_at[claims.target])
        self._parents[aliases] = np.where(is_valid, claims.source, -1)[is_last_of_alias]

    def _find_children(self, users: IndexArray) -> tuple[NDArray[np.int64], IndexArray]:
        """Return the aliases whose newest claimant is in `users`, each with that claimant's index in `users`."""
        rows = np.arange(len(users)).repeat(self.claims.by_source.degrees[users])
        aliases = self.claims.by_source.get_neighbors(users)
        is_child = self._parents[aliases] == users[rows]
        return rows[is_child], aliases[is_child]
