"""A client without the right to the shared event type, which no fault may let in."""

import itertools
from random import Random

from .orders import TYPE_PATH, order
from .workers import PLAIN
from .workload import Workload


def try_without_rights(workload: Workload, bad: dict[str, str], random: Random) -> None:
    turns = itertools.cycle(itertools.product(sorted(bad), ("publish", "receive")))
    for number, (credential, action) in enumerate(turns):
        if workload.stop.wait(0.15 / workload.load):
            return
        path, body = {
            "publish": (f"{TYPE_PATH}/events", [order(f"outsider-{number}")]),
            "receive": (f"{workload.modes[PLAIN]}/receive", {"max_events": 1}),
        }[action]
        reply = workload.attempt(
            random.choice(workload.nodes),
            "POST",
            path,
            body,
            headers={"Authorization": bad[credential]},
            timeout=1,
        )
        attempt = f"{action} with {credential}"
        workload.history.add("outsider", attempt=attempt, status=reply.status)
