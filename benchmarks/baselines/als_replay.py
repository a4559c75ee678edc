"""pandas, then implicit's ALS and batch `recommend` on every core. Arguments: RATINGS.csv LISTS.jsonl FACTOR_COUNT"""

import sys
from pathlib import Path

import numpy as np
import orjson
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

from . import TOP_K


def main(input_path: str, output_path: str, factor_count: str) -> None:
    ratings = pd.read_csv(input_path, engine="pyarrow")
    (users, user_ids), (items, item_ids) = pd.factorize(ratings["user"]), pd.factorize(ratings["item"])
    matrix = csr_matrix((ratings["rating"].to_numpy(np.float32), (users, items)))
    model = AlternatingLeastSquares(factors=int(factor_count), random_state=0)
    model.fit(matrix, show_progress=False)
    top_items, top_scores = model.recommend(np.arange(len(user_ids)), matrix, N=TOP_K)
    rows = zip(user_ids.tolist(), item_ids.to_numpy(object)[top_items].tolist(), top_scores, strict=True)
    with Path(output_path).open("wb") as file:
        for user_id, recommended_ids, scores in rows:
            record = {"user": user_id, "items": recommended_ids, "scores": scores}
            file.write(orjson.dumps(record, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE))


if __name__ == "__main__":
    main(*sys.argv[1:])
