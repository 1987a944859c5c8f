# The bundled model `starter`, part 2 of 2: ensembles on CRPS, then tuning. To rebuild it:
#   climop simulate gcm --years 6 --out gcm.zarr
#   climop train configs/starter-1.yaml --data gcm.zarr --out starter-1
#   climop train configs/starter-2.yaml --data gcm.zarr --from starter-1 --out starter
name: starter
caveats:
  - starter learned from a simplified simulation (the SPEEDY GCM), not from observations.
  - Its real-world skill is unmeasured. Do not use it for decisions.
  - It shows no sudden warmings, because that simulation has none.
data:
  prognostic: [z, t, u, v, q850, sp]
  diagnostic: [tp, t2m]
  start: 2001-04-01
  validation: 0.02
step: {diurnal: false, clip: null}
stages:
  - {loss: crps, lengths: [2, 2, 4, 6, 8, 12], gradient_steps: 2}
steps: 1100
learning_rate: 0.002
tuning: {share: 0.9, years: 28, members: 8}
