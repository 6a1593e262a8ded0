"""Run a sweep, here or on a cluster: `ray job submit -- python experiments/sweep.py [SPEC.yaml] [-o DIR]`.

Without a file it sweeps the packaged example, and without -o it writes under WEAKTAG_HOME.
"""

import sys

from weaktag.cli import main

if __name__ == "__main__":
    main(["sweep", *sys.argv[1:]])
