"""Running an emulator: rollouts, their health, restarts and hindcasts."""
