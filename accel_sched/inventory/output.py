"""Writing YAML that every loader reads the same way."""

import re
from typing import Any

import yaml


def dump(document: Any) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False)


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        # PyYAML quotes only YAML 1.1's numbers, but 1.2 also reads 1e10, 089 and 0o17 as such.
        style = "'" if re.fullmatch(r"[-+.]?[0-9]\S*", text) else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
