---
features:
  - |
    The scheduler marks each region in placement with the image that it is given, so that a burst
    shares a region that is still loading, two images of one function keep a region each, and no
    image is loaded under a server of another. ``[accel_sched] mark_regions = false`` turns it off.
  - |
    A region that is known to fit a bitstream ranks before one of unknown type, and another vendor's
    card does not fit. An image's ``vendor`` property says whose cards it is for.
upgrade:
  - |
    A ``required`` function is unsafe on a cold region that nothing would load. A region of class
    ``FPGA`` with a region type no longer counts as programmable by itself. If your own tools program
    such regions, give them the trait ``CUSTOM_PROGRAMMABLE`` before you upgrade. Flavors with a
    device profile that names a bitstream need no change. ``accel-sched check --all`` finds the
    flavors that are affected.
  - |
    The scheduler now writes traits, with the credentials in ``[placement]``. A region that is busy
    at the upgrade has no mark, so further servers go to idle regions first.
    ``accel-sched audit --fix`` writes the missing marks of the regions that are idle.
fixes:
  - |
    A failed claim costs a bounded number of further calls, contention does not give up a warm
    region, and a claim that committed but answered with an error is not made twice.
  - |
    When every candidate within ``max_placement_results`` is unsafe, the scheduler looks past the
    limit before it refuses.
  - |
    No fault in the plugin loses a boot.
