"""Nova's own options, to which the values of ours may refer."""

from collections.abc import Iterator

from nova.conf import opts
from oslo_config import cfg


def nova_options() -> Iterator[tuple[str, cfg.Opt]]:
    """Each with the name of its section."""
    for group, options in opts.list_opts():
        section = group.name if isinstance(group, cfg.OptGroup) else group
        yield from ((section, option) for option in options)
