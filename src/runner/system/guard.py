"""A small process that sees to it that a signal ends a run: `guard.py STOP_SIGNAL...`.

Python's handlers wait for the interpreter, which compiled code can hold for ever. But the number
of each signal is written to our stdin at once. Some time after a stop signal we nudge the trainer,
again and again. It answers, and breaks out of an environment that it is stuck in. If it does not
answer, it is killed, and its last checkpoint is what remains.
"""

import math
import os
import select
import signal
import sys
import time

NUDGE = signal.SIGURG  # without a handler it does nothing
ANSWER, SAVING, SAVED = 253, 254, 255  # from the trainer; no signal has these numbers

GRACE_SECONDS = 10.0  # for an environment to finish its step
ANSWER_SECONDS = 10.0
NUDGE_EVERY_SECONDS = 4.0


def main(stop_signals: set[int]) -> None:
    trainer, saving = os.getppid(), False
    came: set[int] = set()
    nudge_at = kill_at = math.inf
    while os.getppid() == trainer:
        now = time.monotonic()
        # Ctrl-C alone never kills: the process may be a notebook's kernel.
        if now >= kill_at and not saving and came != {signal.SIGINT}:
            os.kill(trainer, signal.SIGKILL)
            sys.exit("Error: The run hung in compiled code, so it was killed.")
        if now >= nudge_at:
            os.kill(trainer, NUDGE)
            nudge_at, kill_at = now + NUDGE_EVERY_SECONDS, min(kill_at, now + ANSWER_SECONDS)
        if not select.select([0], [], [], 0.2 if came else 5)[0]:
            continue
        if not (numbers := os.read(0, 4096)):
            return
        for number in numbers:
            if number in stop_signals:
                came.add(number)
                nudge_at = min(nudge_at, time.monotonic() + GRACE_SECONDS)
            elif number in (ANSWER, SAVING, SAVED):
                kill_at, saving = math.inf, saving if number == ANSWER else number == SAVING


if __name__ == "__main__":
    main(set(map(int, sys.argv[1:])))
