---
features:
  - |
    ``FunctionWeigher`` sends a server to the FPGA region that holds its function, and otherwise
    to the one whose function will be missed least. The function comes from flavor keys or from a
    Cyborg device profile, with names and images from Glance or a catalog file.
  - |
    ``ScarcityWeigher`` keeps a server off hosts with rare, free accelerators that it does not use.
  - |
    The scheduler refuses regions that cannot take a required function, or only by disturbing
    another server.
  - |
    Nova's API refuses a malformed key of ours from microversion 2.86.
fixes:
  - |
    Several servers of one request can take child providers of one host (Nova bug 1874664), and a
    request that loses the claim for a region tries the host's other regions.
