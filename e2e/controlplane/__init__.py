"""A throwaway OpenStack control plane, made of real processes on loopback."""
