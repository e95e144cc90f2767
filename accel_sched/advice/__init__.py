"""What ``check``, ``explain`` and ``status`` tell an operator. It only reads, and needs no Nova."""
