"""The same servers under stock Nova and under the plugin, for ``demo`` and ``simulate``."""
