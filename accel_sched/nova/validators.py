"""Validation of our flavor keys in Nova's API, from microversion 2.86."""

from typing import Any

import nova.conf
from nova import exception
from nova.api.validation.extra_specs import base
from oslo_log import log

from accel_sched import conf
from accel_sched.errors import BadInput
from accel_sched.request import extra_specs

LOG = log.getLogger(__name__)


class _Validator(base.ExtraSpecValidator):
    def validate(self, name: str, value: str) -> None:
        try:
            vocabulary = conf.vocabulary(conf.load(nova.conf.CONF))
        except BadInput as error:
            LOG.warning("Not validating %r: %s", name, error)
            return
        # The API shows one key at a time, so a suffix cannot be known to name a group.
        problems = extra_specs.parse({name: str(value)}, (), vocabulary).problems
        if problems:
            raise exception.ValidationError(f"Validation failed; {problems[0]}.")


def register() -> list[Any]:
    return [_validator(word) for word in (*extra_specs.KEYWORDS, extra_specs.OTHERS)]


def _validator(word: str) -> _Validator:
    # Nova closes the namespace before the first colon of a validator's pattern, and would
    # refuse other people's keys in it. Hence a pattern that is written without one.
    any_case = "".join(f"[{c}{c.upper()}]" for c in word)
    return _Validator(
        name=f"{{{word}}}",
        description=f"The {word} key of accel-sched.",
        value={"type": str, "description": "As the flavor documentation of accel-sched says."},
        parameters=[{"name": word, "pattern": rf"\s*{any_case}\s*[0-9]*\s*(\x3a.*)?"}],
    )
