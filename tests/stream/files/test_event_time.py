from thawrec.stream.events.timestamps import get_time_ms


def test_a_row_that_is_dated_ahead_gets_the_load_time(load_text):
    started_at = get_time_ms()
    ratings = load_text(f"user,item,rating,ts\nzoe,i1,5,{started_at + 72_000_000}\nann,i1,4,1700000000\n").batch.ratings
    assert ratings.ts[0] == 1_700_000_000_000
    assert started_at <= ratings.ts[1] <= get_time_ms()


def test_an_erasure_covers_its_whole_second_and_an_undated_one_covers_everything(load_text):
    started_at = get_time_ms()
    zoe, ann, bob = load_text("user,deleted,ts\nzoe,true,1700000000\nann,true,\nbob,,\n", "users").batch.users
    assert (zoe.ts, bob.ts) == (1_700_000_000_999, 0)
    assert started_at <= ann.ts <= get_time_ms()
