import pytest

from thawrec.stream.events.timestamps import parse_timestamp

MIDNIGHT = 1722643200  # 2024-08-03


@pytest.mark.parametrize(
    "text",
    [
        "20240803",
        "2024/8/3",
        "2024.08.03",
        "2024-8-3",
        "3 August 2024",
        "03-Aug-2024",
        "Aug 3rd, 2024",
        "1.722643200e9",
    ],
)
def test_unambiguous_date_is_parsed(text):
    assert parse_timestamp(text) == MIDNIGHT


@pytest.mark.parametrize(
    "text",
    [
        "202408031305",
        "20240803130500",
        "2024/8/3 13:05",
        "2024/8/3 1:05:00 PM",
        "2024-08-03 15:05:00 +0200",
        "2024-08-03 13:05:00 +0000 UTC",
        "2024-08-03T15:05:00+02:00[Europe/Paris]",
        "Sat, 03 Aug 2024 13:05:00 GMT",
        "Sat Aug 03 06:05:00 -0700 2024",
        "Sat Aug 03 2024 15:05:00 GMT+0200 (Central European Summer Time)",
        "03/Aug/2024:13:05:00 +0000",
        "August 3, 2024 at 1:05 pm",
    ],
)
def test_time_of_day_and_zone_are_parsed(text):
    assert parse_timestamp(text) == MIDNIGHT + 13 * 3600 + 5 * 60


@pytest.mark.parametrize(
    "text", ["03/08/2024", "24-08-03", "2024-13-01", "August 2024", "2024-08-03 13:05 IST", "1.7E+09"]
)
def test_ambiguous_or_incomplete_date_is_rejected(text):
    with pytest.raises(ValueError, match="unambiguous date"):
        parse_timestamp(text)
