"""Prints the seconds of one batch `recommend` of implicit's ALS. Arguments: MATRIX.npz USERS.npy FACTOR_COUNT"""

import sys
import time

import numpy as np
from implicit.als import AlternatingLeastSquares
from scipy.sparse import load_npz

from . import TOP_K


def main(matrix_path: str, users_path: str, factor_count: str) -> None:
    matrix, users = load_npz(matrix_path), np.load(users_path)
    model = AlternatingLeastSquares(factors=int(factor_count), random_state=0, iterations=2)
    model.fit(matrix, show_progress=False)
    rated_items = matrix[users]
    started_at = time.perf_counter()
    model.recommend(users, rated_items, N=TOP_K)
    print(time.perf_counter() - started_at)


if __name__ == "__main__":
    main(*sys.argv[1:])
