"""Nova's own verdict on a provider.yaml."""

from typing import Any

import jsonschema
from nova.compute import provider_config

from accel_sched.errors import Error
from accel_sched.text import printable


def check(document: dict[str, Any]) -> None:
    try:
        jsonschema.validate(document, provider_config.SCHEMA_V1)
    except jsonschema.ValidationError as error:
        cause = f"{error.json_path}: {error.message}"
        raise Error(printable(f"Nova would refuse this provider.yaml: {cause}")) from None
