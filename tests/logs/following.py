"""Logs written as other programs write them, and a follower kept as the manager keeps one."""

import json
import os
import shutil
import time

from harness import until

from jobyard.logs.follow import Follower

_EPOCH = 1_798_000_000


def event(number, cluster=1):
    """The number is its proc, and orders it in time. All have the same length."""
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(_EPOCH + number))
    return (
        f"001 ({cluster:03}.{number:06}.000) {when}Z Job executing on host: <127.0.0.1:9618>\n...\n".encode()
    )


def append(path, data):
    with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644), "wb") as file:
        file.write(data)


def write(path, *numbers, cluster=1):
    append(path, b"".join(event(number, cluster) for number in numbers))


def shift(path):
    """Makes room for a new PATH.1, one rename at each step."""
    count = 1
    while os.path.exists(f"{path}.{count}"):
        count += 1
    for number in range(count, 1, -1):
        os.rename(f"{path}.{number - 1}", f"{path}.{number}")
        yield


def rotate(path):
    list(shift(path))
    os.rename(path, f"{path}.1")


def copy_and_truncate(path):
    list(shift(path))
    shutil.copy(path, f"{path}.1")
    os.truncate(path, 0)


class Source:
    """Stores each batch whole, with the markers as JSON."""

    def __init__(self, *patterns, **options):
        self._patterns, self._options = [str(pattern) for pattern in patterns], options
        self.events, self.notices, self.markers = [], [], {}
        self.follower = Follower(self._patterns, {}, **options)

    def restart(self):
        self.follower.close()
        markers = {key: json.loads(text) for key, text in self.markers.items()}
        self.follower = Follower(self._patterns, markers, **self._options)

    def poll(self):
        batch = self.follower.poll()
        self.events += batch.events
        self.notices += batch.notices
        for key, marker in batch.markers.items():
            self.markers.pop(key, None)
            if marker is not None:
                self.markers[key] = json.dumps(marker)
        return batch

    def catch_up(self):
        """The numbers of the events that were new."""
        before = len(self.events)
        until(lambda: any(self.poll().caught_up for _ in range(100)))
        return self.numbers()[before:]

    def reaches(self, count):
        until(lambda: self.poll() and len(self.events) >= count)
        return self.numbers()

    def numbers(self):
        return [event.proc for event in self.events]

    def told(self):
        notices, self.notices = self.notices, []
        return [notice.message for notice in notices]
