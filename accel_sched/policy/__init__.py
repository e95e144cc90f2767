"""From values to verdicts and scores: no Nova, no I/O, no configuration."""
