"""PdMS (Felício and others, UMAP 2017): a bandit for each user, whose arms are the clusters.

The reward of a rating r is r / r_max. A stream does not tell which arm recommended the rated item, so each arm gets a
fraction of the pull: its members' rate of liking the item, relative to the highest cluster's. The bandit is therefore a
function of the stored ratings. Its policy is Bayes-UCB, since UCB1 would spend a cold user's ratings on untried arms.
"""

import numpy as np

from ..numeric.jit import kernel
from ..state.adjacency import get_last_neighbor_range
from .assignment import PRIOR_MEMBER_COUNT, ClusterVoteContext
from .clusters import NO_CLUSTER

_PRIOR_PULL_COUNT = 2
_MAX_HISTORY_LENGTH = 32


@kernel
def select_cluster_by_bandit(context: ClusterVoteContext, scale: tuple[float, float], user: int) -> int:
    """Return the cluster with the highest posterior mean plus standard deviation of the reward, or `NO_CLUSTER`.

    The prior is centered on the mean rating, and the larger cluster wins a tie. A negative `scale` is shifted to 0.
    """
    clusters, ratings = context.clusters, context.ratings_by_user
    pull_counts, reward_sums, offset = context.scratch[0], context.scratch[1], min(scale[0], 0)
    prior_reward = min(max((clusters.consensus.mean - offset) / (scale[1] - offset), 0), 1)
    for cluster in range(len(clusters.sizes)):
        pull_counts[cluster], reward_sums[cluster] = _PRIOR_PULL_COUNT, _PRIOR_PULL_COUNT * prior_reward
    start, stop = get_last_neighbor_range(ratings, user, np.int64(_MAX_HISTORY_LENGTH))
    for position in range(start, stop):
        like_counts, max_rate = clusters.like_counts[ratings.entries[position].neighbor], 0.0
        reward = (ratings.entries[position].value - offset) / (scale[1] - offset)
        for cluster in range(len(clusters.sizes)):
            max_rate = max(max_rate, like_counts[cluster] / (clusters.sizes[cluster] + PRIOR_MEMBER_COUNT))
        for cluster in range(len(clusters.sizes) if max_rate else 0):
            fraction = like_counts[cluster] / (clusters.sizes[cluster] + PRIOR_MEMBER_COUNT) / max_rate
            pull_counts[cluster] += fraction
            reward_sums[cluster] += fraction * reward
    best_cluster, best_bound, best_size = NO_CLUSTER, -np.inf, 0
    for cluster in range(len(clusters.sizes)):
        mean, size = reward_sums[cluster] / pull_counts[cluster], clusters.sizes[cluster]
        bound = mean + np.sqrt(max(mean * (1 - mean), 0) / (pull_counts[cluster] + 1))
        if size and (bound > best_bound or (bound == best_bound and size > best_size)):
            best_cluster, best_bound, best_size = cluster, bound, size
    return best_cluster
