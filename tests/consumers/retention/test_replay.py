import json

import pytest

from thawrec.cli.commands.replay import CommandSettings, run_command

DAY_SECONDS, START = 86_400, 1_700_000_000


@pytest.mark.parametrize(
    ("options", "expected_users"),
    [
        ({}, {"old", "rater", "profile"}),
        ({"retention_days": 2.5}, {"rater", "profile"}),
        ({"retention_days": 2.5, "expire_ratings": True}, {"profile"}),
    ],
)
def test_replay_expires_only_what_the_flags_name_and_nothing_undated(tmp_path, options, expected_users):
    new_users = {f"new-{n}" for n in range(5)}
    rows = [f"old,a,{START}", *(f"{user},b,{START + 3 * DAY_SECONDS}" for user in sorted(new_users))]
    contents_by_flag = {
        "interactions": "user,item,ts\n" + "\n".join(rows),
        "ratings": f"user,item,rating,ts\nrater,c,4,{START}\n",
        "users": "user,age\nprofile,30\n",
    }
    for flag, contents in contents_by_flag.items():
        (tmp_path / f"{flag}.csv").write_text(contents)
    paths = {flag: tmp_path / f"{flag}.csv" for flag in contents_by_flag}
    lists_path = tmp_path / "lists.jsonl"
    run_command(CommandSettings(strategy="popularity", scale=(1, 5), lists=lists_path, **paths, **options))
    assert {json.loads(line)["user"] for line in lists_path.read_text().splitlines()} == new_users | expected_users
