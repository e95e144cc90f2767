---
security:
  - |
    ``insecure``, ``cafile`` or ``certfile`` in ``[glance]`` or ``[cyborg]`` applied to the password
    of ``[placement]`` or ``auth_section`` too, so it could go to a Keystone whose certificate was
    not checked. Credentials now use the TLS settings of their own section. If you had set
    ``insecure`` in either section, consider changing that password.
fixes:
  - |
    With loading on demand, a server that requires a function starts only once Cyborg's agent has
    read that function from the card. A quiet failure of Cyborg's driver now fails the build.
  - |
    A guest image's ``accel:function_name`` now holds on a boot volume, and while Glance is down.
  - |
    ``inventory undrain HOST`` no longer offers a device that was drained by itself, or that Cyborg
    has disabled.
upgrade:
  - |
    Run ``accel-sched doctor`` before you restart the services, and mend any certificate error:

    * If only ``[glance]`` or ``[cyborg]`` names Keystone's authority or the client certificate for
      it, copy those lines to the section that has the credentials.
    * ``insecure`` in ``[glance]`` or ``[cyborg]`` now counts for the plugin only if the section that
      has the credentials sets it too, because their token goes there. Give the service a ``cafile``.
  - |
    With loading on demand, a cold boot takes up to one ``periodic_interval`` of Cyborg's agent
    longer. Lower that option from its 60 seconds, or run the keeper, if boots must be quick. Keep it
    well below five minutes, and the conductors' clocks in step with Cyborg's.
  - |
    A volume that was made from an image with ``accel:function_name`` now requires that function.
    Remove the property from volumes that have it for another purpose.
  - |
    End a drain that an earlier release made by naming its devices or regions.
    ``inventory undrain HOST`` lists them, and exits with 1.
