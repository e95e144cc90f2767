"""FPGAs: regions, marks, the catalog, the conductor's decisions, the keeper, and their rules.

The engine reaches all of this through ``scheduling.py``, and only for a server that asks for one.
"""
