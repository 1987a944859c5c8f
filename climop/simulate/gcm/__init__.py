"""Years of simulated weather from a simplified GCM, written under ERA5's names."""

from climop.simulate.gcm.run import simulate_gcm

__all__ = ["simulate_gcm"]
