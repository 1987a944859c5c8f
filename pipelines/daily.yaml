# A 10-day ensemble every day, from ECMWF's open data. Paths are relative to this file.
model: starter  # a demonstration model: name your own folder here
source: opendata
out: ../forecasts/daily
every: 1d
backfill: 3d  # the service keeps about three days
# keep: 30d  # delete this pipeline's cycles after a month
rollout:
  days: 10
  members: 8
  variables: [z500, t850, u50, z50, sp, tp, t2m]
products:
  spectra: [z500]
  vortex: true
