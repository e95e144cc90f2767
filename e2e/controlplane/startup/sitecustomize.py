"""Each Python program of the control plane runs this first.

With Python's defaults, much of their start and of a small request goes to the garbage collector.
"""

import gc

gc.set_threshold(50_000)
