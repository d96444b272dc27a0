"""A process that uses Tracker as the trainer does: `writer.py FOLDER URI STEPS`."""

import itertools
import logging
import signal
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from runner.runs.folder import RunFolder
from runner.tracking import Tracker
from tracking.folders import EXPERIMENT, add_steps, result

path, uri, last = sys.argv[1:]
logging.basicConfig(level=logging.WARNING)
folder, stops = RunFolder(path), []
signal.signal(signal.SIGTERM, lambda number, _: stops.append(number))
with folder.locked():
    folder.result_file.unlink(missing_ok=True)
    folder.metrics_file.write_text("")
    tracker = Tracker(folder, uri, EXPERIMENT)
    for step in itertools.takewhile(lambda _: not stops, range(1, int(last) + 1)):
        add_steps(folder, [step])
        time.sleep(0.02)
    outcome = result("interrupted", signal=stops[0]) if stops else result()
    sys.exit(tracker.finish(outcome).exit_status)
