import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing

import pytest
from kafka import TopicPartition

from scripts.stack.kafka import run_kafka_tool
from tests.servers import wait_until
from tests.support.kafka_topics import create_topic, make_values, open_admin, send_values
from thawrec.stream.events.batch import RejectedEvent
from thawrec.stream.kafka.clients import delete_group
from thawrec.stream.kafka.group_member import GroupMember
from thawrec.stream.kafka.settings import KafkaSettings
from thawrec.stream.kafka.user_assignor import UserAssignment

pytestmark = pytest.mark.apache_kafka("consumer groups")

# Prints its assignment for each line of input.
MEMBER_SCRIPT = """
import sys
from thawrec.stream.kafka.group_member import GroupMember, KafkaSettings
group = GroupMember(KafkaSettings(kafka=sys.argv[1], namespace=sys.argv[2]), "external")
group.join()
for _ in sys.stdin:
    print(group.assignment, flush=True)
"""


@pytest.fixture
def settings(settings):
    create_topic(settings)
    return settings


@pytest.fixture
def join_group():
    with ExitStack() as stack:

        def join_member(settings, instance_id=None):
            group = stack.enter_context(closing(GroupMember(settings, instance_id)))
            group.join()
            return group

        yield join_member


@pytest.fixture
def member_process(settings):
    command = [sys.executable, "-c", MEMBER_SCRIPT, settings.kafka, settings.namespace]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        wait_until(lambda: query_assignment(process) == str(UserAssignment(0, 1)))
        yield process
        process.kill()


def query_assignment(process):
    print(file=process.stdin, flush=True)
    return process.stdout.readline().strip()


def wait_for_assignments(*groups):
    expected = {UserAssignment(index, len(groups)) for index in range(len(groups))}
    wait_until(lambda: {group.assignment for group in groups} == expected, "one assignment per member", timeout=60)


def get_member_ids(settings):
    with open_admin(settings) as client:
        return [
            member["member_id"] for member in client.describe_groups([settings.group_id])[settings.group_id]["members"]
        ]


@pytest.mark.parametrize("count", [1, 2, 3, 4, 7])
def test_assignments_divide_users_evenly_with_one_owner_each(count):
    owners = [
        [index for index in range(count) if UserAssignment(index, count).owns_user(f"ü{user}")]
        for user in range(20_000)
    ]
    assert {len(indices) for indices in owners} == {1}
    assert all(abs(size * count / 20_000 - 1) < 0.05 for size in Counter(indices[0] for indices in owners).values())


def test_members_divide_users_of_one_partition_and_rebalance_on_leave(settings, join_group):
    first, second, third = join_group(settings, "a"), join_group(settings), join_group(settings, "c")
    wait_for_assignments(first, second, third)
    second.leave()
    assert second.assignment is None
    wait_for_assignments(first, third)
    third.close(timeout=60)
    assert len(get_member_ids(settings)) == 1
    wait_for_assignments(first)
    second.join()
    wait_for_assignments(first, second)


def test_killed_member_is_replaced(settings, join_group, member_process):
    survivor = join_group(settings)
    wait_until(lambda: (assignment := survivor.assignment) and assignment.count == 2)
    member_process.kill()
    wait_for_assignments(survivor)


def test_restart_with_same_instance_id_resumes_without_rebalance(settings, join_group, member_process):
    member_process.kill()
    wait_for_assignments(join_group(settings, "external"))
    assert len(get_member_ids(settings)) == 1


def test_paused_member_resumes_without_assignment_and_rejoins(settings, join_group, member_process):
    survivor = join_group(settings)
    wait_until(lambda: "count=2" in query_assignment(member_process))
    member_process.send_signal(signal.SIGSTOP)
    wait_for_assignments(survivor)
    print(file=member_process.stdin, flush=True)
    member_process.send_signal(signal.SIGCONT)
    assert member_process.stdout.readline().strip() == "None"
    wait_until(lambda: "count=2" in query_assignment(member_process))


def test_two_members_with_one_instance_id_both_get_an_assignment(settings, join_group):
    original = join_group(settings, "copied")
    wait_for_assignments(original)
    wait_for_assignments(original, join_group(settings, "copied"))


def test_assignment_is_stable_beyond_the_session_timeout(settings, join_group):
    group = join_group(settings, "a")
    wait_for_assignments(group)
    assignment, deadline = group.assignment, time.monotonic() + 7  # longer than the session timeout
    while time.monotonic() < deadline:
        assert group.assignment is assignment
        time.sleep(0.01)


def test_commits_appear_in_kafka_tools_and_select_uncommitted_events(settings, join_group):
    topic = settings.get_topic("ratings")
    send_values(settings, make_values(0, 10))
    leader = join_group(settings)
    leader.commit({topic: {"id": None, "offsets": [7]}})
    with closing(GroupMember(settings)) as non_member:
        wait_until(lambda: non_member.committed == {TopicPartition(topic, 0): 7})
        rejected_events = [
            RejectedEvent("json", "", {"topic": topic, "partition": 0, "offset": offset}, b"") for offset in (6, 7)
        ]
        assert non_member.select_uncommitted(rejected_events) == rejected_events[1:]
        assert non_member.assignment is None
    assert not delete_group(settings)
    leader.commit({topic: {"id": None, "offsets": [2]}})
    leader.close(timeout=60)
    description = run_kafka_tool("consumer-groups", settings.kafka, "--describe", "--group", settings.group_id)
    assert [topic, "0", "7", "10", "3"] in [line.split()[1:6] for line in description.splitlines()]
    assert delete_group(settings)
    assert delete_group(settings)


def test_assignment_expires_without_broker_and_is_restored(dedicated_kafka, join_group):
    settings = KafkaSettings(kafka=dedicated_kafka.bootstrap)
    create_topic(settings)
    group = join_group(settings, "a")
    wait_for_assignments(group)
    for start_outage, end_outage in [
        (dedicated_kafka.pause, dedicated_kafka.resume),
        (dedicated_kafka.kill, dedicated_kafka.start),
    ]:
        start_outage()
        wait_until(lambda: group.assignment is None)
        end_outage()
        wait_for_assignments(group)
