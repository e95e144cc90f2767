"""Nova's PCI tracker and NUMA nodes: what they have free, and what a build would take."""
