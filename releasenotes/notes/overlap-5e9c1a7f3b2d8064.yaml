---
features:
  - |
    Simultaneous boots, evacuations and other moves no longer collide on the PCI tracker's devices
    or on NUMA nodes. The members of a server group keep its policy and a required rack even if they
    are scheduled at the same instant.
fixes:
  - |
    A cell whose database fails slowly no longer causes servers to be refused in the other cells.
    The commands wait for it once, answer for the other cells, and exit.
  - |
    A raised ``host_subset_size``, which OpenStack-Ansible sets by default, no longer undoes the
    packing, and ``doctor`` accepts it.
  - |
    Alternate hosts come in the order of the rules, so a failed build does not break a whole host.
  - |
    A server that races for a shared FPGA region is not refused beside a free slot, and the decision
    log counts a raced load once.
