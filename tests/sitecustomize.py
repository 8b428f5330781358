"""Python runs this at the start of each process that has this folder on its PYTHONPATH, as most that tests start do.

Such a process mostly imports torch and exits. The garbage collector would add a third to that time.
"""

import atexit
import gc

gc.set_threshold(1_000_000)
atexit.register(gc.freeze)
