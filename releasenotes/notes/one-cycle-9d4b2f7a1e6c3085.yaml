---
features:
  - |
    An accelerator boot takes a fraction of stock Nova's CPU, and a plain server on a cloud with
    accelerators takes less than stock. The manual's page on performance has the figures.
  - |
    ``capacity`` and ``explain`` take any scheduler hint but ``group``, as ``--hint KEY=VALUE``.
  - |
    With ``debug = true``, the scheduler logs each step of a decision.
upgrade:
  - |
    If a site's own weighers can outweigh the rules, they now choose among as many hosts as stock
    Nova would show them, and at least 250. They used to get 1,000. To show them more, raise
    ``[scheduler] max_placement_results``.
fixes:
  - |
    ``doctor`` counts a multiplier that is negative in one aggregate and positive in another at its
    whole range, as the scheduler does. It used to pass set-ups in which packing lost.
