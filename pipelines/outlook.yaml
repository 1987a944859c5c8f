# A 365-day outlook every week, from ERA5T. It needs a CDS key in ~/.cdsapirc.
model: starter  # a demonstration model: name your own folder here
source: era5t
out: ../forecasts/outlook
every: 7d
rollout:
  days: 365
  members: 4
  mean: daily
products:
  vortex: true
