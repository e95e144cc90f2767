"""Our tests of GPU hosts, through Nova's API, conductor, scheduler, placement and nova-compute.

Nova's fixtures stand in for libvirt, Glance and Neutron. The PCI trackers and the NUMA topologies
are the ones that nova-compute builds from what libvirt reports.
"""
