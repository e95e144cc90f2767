---
features:
  - |
    An FPGA server goes to a region that holds its function, or else to the region whose function
    will be missed least. No image is loaded under a server of another.
  - |
    With ``driver = accel_sched`` in the conductor, one device profile serves every function. A
    flavor key, the hint ``function_name`` or the guest image names the function, and it is loaded
    on demand.
  - |
    ``accel-sched keep`` keeps functions loaded on idle regions, rolls out new images and repairs
    regions. ``load`` loads the regions that you name, and ``audit`` finds wrong records and servers
    that lack their function.
upgrade:
  - |
    In an FPGA cloud, do these before you upgrade the scheduler:

    * Give the role ``admin`` to the user in ``[placement]`` or ``auth_section``, who must list
      Cyborg's deployables and requests. The user of ``keep``, ``load`` and ``audit`` must reach
      Nova's API.
    * Give the trait ``CUSTOM_PROGRAMMABLE`` to the regions that your own tools program.
    * ``load`` each region that ``audit`` reports as ``failed-load``, or start the new keeper. Such
      a region now takes no server.
    * Write ``function`` or ``function_name`` in place of ``bitstream:<id>=required`` where any
      version will do, because that key means one very image.
    * Remove ``accel:function_name`` from guest images that have it for another purpose.
    * Keep an image of each function name that a running server requires, or that server cannot be
      evacuated or unshelved.
  - |
    If you start the new release in shadow mode, run ``accel-sched unmark``, or the marks go stale.
    Once the plugin steers, run ``accel-sched audit --fix`` to mark the idle regions. It leaves a
    region that is in doubt alone.
  - |
    Until the conductors have ``driver = accel_sched``, a server that names a function gets fewer
    alternate hosts, so its failed build may not be rescheduled.
  - |
    Upgrade all keepers together, because an old one ends any load as soon as it is bound. Give them
    the same pins, and copy the new ``etc/accel-sched-keeper.service``. A load now lasts until
    Cyborg's agent has read the card, so raise ``idle`` and ``max_loading`` if boots outrun the
    keeper. A keep file is refused if Cyborg cannot publish the ``accel:function_id`` of one of its
    images.
  - |
    A list of Glance's images may have 200 pages, so keep Glance's ``api_limit_max`` at 500 or more
    if there are up to 100,000 images.
