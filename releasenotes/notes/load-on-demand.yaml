---
features:
  - |
    A flavor that names a function gets it on any idle region that an image fits, with one generic
    device profile and no keeper. Install the package beside each ``nova-conductor``, and add
    ``driver = accel_sched`` to its ``[oslo_messaging_notifications]``. Evacuations, unshelves and
    reschedules load in the same way, and a profile with ``accel:function_id`` programs only a cold
    region.
  - |
    Where an FPGA flavor names no function, the scheduler hint ``function_name`` or the guest image's
    property ``accel:function_name`` does.
  - |
    The scheduler asks Cyborg about a region before it gives it to a server, and keeps servers off
    cards that have lost their image or whose load has failed. It reads a port's device profile too.
upgrade:
  - |
    The user in ``[placement]``, or in ``[accel_sched] auth_section``, must be able to list Cyborg's
    deployables and accelerator requests, as one with the role ``admin`` can. ``accel-sched doctor``
    checks this.
  - |
    Until the conductors have the new line, a server that names a function gets no alternate host
    whose region another function could take, so its failed build may not be rescheduled.
  - |
    ``bitstream:<id>=required`` means that very image. Write ``function:<id>`` or
    ``function_name:<name>`` in flavors for which any version will do.
  - |
    A guest image with the property ``accel:function_name`` now requires that function of a flavor
    whose FPGA group names none. Remove the property from images that have it for another purpose.
  - |
    A server on a region of Cyborg's is not evacuated or unshelved once the catalog has lost the name
    that it requires. Keep an image of that name while such servers exist.
