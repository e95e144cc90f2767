"""The site's options and catalog, as the scheduler would read them."""

from oslo_config import cfg

from accel_sched import conf
from accel_sched.catalog import file
from accel_sched.catalog.direct import DirectCatalog
from accel_sched.catalog.glance import Glance
from accel_sched.cli.cloud import Cloud
from accel_sched.errors import BadInput
from accel_sched.model.text import printable


def options(config_files: list[str]) -> cfg.ConfigOpts.GroupAttr:
    """``[accel_sched]`` of the ``--config-file`` arguments; the defaults if there are none."""
    config = cfg.ConfigOpts()
    try:
        config([f"--config-file={path}" for path in config_files], default_config_files=[])
    except (cfg.Error, OSError, UnicodeError) as error:
        raise BadInput(printable(f"{', '.join(config_files)}: {error}")) from None
    return conf.load(config)


def catalog(site: cfg.ConfigOpts.GroupAttr, cloud: Cloud | None) -> DirectCatalog:
    """The catalog file and, unless offline, the cloud's Glance and Cyborg."""
    vocabulary = conf.vocabulary(site)
    from_file = file.read(site.catalog_file, vocabulary) if site.catalog_file else []
    if cloud is None:
        return DirectCatalog(vocabulary, from_file, complete=not site.use_glance)
    glance = Glance(cloud.glance, site.trusted_image_projects) if site.use_glance else None
    return DirectCatalog(vocabulary, from_file, glance, cloud.cyborg)
