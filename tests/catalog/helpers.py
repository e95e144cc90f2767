import logging
import time

from keystoneauth1 import loading
from oslo_config import cfg

from accel_sched import conf


def soon():
    return time.monotonic() + 30


def eventually(condition):
    deadline = soon()
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def warnings(caplog):
    ours = (record for record in caplog.records if record.name.startswith("accel_sched"))
    return [record.getMessage() for record in ours if record.levelno >= logging.WARNING]


def nova_conf(folder, text):
    """These lines, with the options that Nova would register for them."""
    config = cfg.ConfigOpts()
    for section, service_type in (("glance", "image"), ("cyborg", "accelerator")):
        loading.register_session_conf_options(config, section)
        loading.register_adapter_conf_options(config, section)
        config.set_default("service_type", service_type, section)
    (folder / "nova.conf").write_text(text)
    config([f"--config-file={folder / 'nova.conf'}"], default_config_dirs=[])
    conf.load(config)
    return config
