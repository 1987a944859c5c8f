# Runs as it stands, with no network: a replay of the bundled ERA5 state of 1959-01-02.
model: starter
source: bundled
out: ../forecasts/offline
rollout:
  days: 10
  members: 4
products:
  spectra: [z500]
  vortex: true
  netcdf: true
