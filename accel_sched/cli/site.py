"""The site's options and catalog, as the scheduler would read them."""

from __future__ import annotations

from oslo_config import cfg

from accel_sched import conf
from accel_sched.catalog import file
from accel_sched.catalog.direct import DirectCatalog
from accel_sched.cli.cloud import Cloud
from accel_sched.clients.glance import Glance
from accel_sched.errors import BadInput


def options(config_files: list[str]) -> cfg.ConfigOpts.GroupAttr:
    """``[accel_sched]`` of the ``--config-file`` arguments; the defaults if there are none."""
    return conf.load(conf.read_files(cfg.ConfigOpts(), config_files))


def max_placement_results(config_files: list[str]) -> int:
    """Nova's option, with Nova's default."""
    config = conf.read_files(cfg.ConfigOpts(), config_files)
    config.register_opt(cfg.IntOpt("max_placement_results", default=1000, min=1), "scheduler")
    try:
        return int(config.scheduler.max_placement_results)
    except cfg.Error as error:
        raise BadInput(f"{', '.join(config_files)}: {error}") from None


def catalog(site: cfg.ConfigOpts.GroupAttr, cloud: Cloud | None) -> DirectCatalog:
    """The catalog file and, unless offline, the cloud's Glance and Cyborg."""
    vocabulary = conf.vocabulary(site)
    from_file = file.read(site.catalog_file, vocabulary) if site.catalog_file else []
    if cloud is None:
        return DirectCatalog(vocabulary, from_file, complete=not site.use_glance)
    glance = Glance(cloud.glance, site.trusted_image_projects) if site.use_glance else None
    return DirectCatalog(vocabulary, from_file, glance, cloud.cyborg)
