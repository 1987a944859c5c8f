# A regional FNO for daily sea-surface height, such as the Mediterranean's at 1/8°.
#
#   climop train configs/ocean.yaml --data adt.nc --end 2005-05-31 --out ocean
#   climop rollout --model ocean --init adt.nc --start 2005-05-31 --days 30 --out ocean.zarr
#   climop report ocean.zarr --reference adt.nc
#
# It is sized for two months of data. With years, raise the width and the steps.
name: ocean
data: {prognostic: [adt]}
model: {arch: fno, width: 12, depth: 2, modes: 16, position: false}
step:
  clip: null
  diurnal: false
  damping: 0.01  # eddies live for months
  residual_noise: false
stages:
  - {share: 0.7, loss: l2}
  - {share: 0.3, loss: l2, lengths: [3, 6], gradient_steps: 2}
perturbation: 0  # the maps are smooth in time, and noise would hide their daily change
steps: 150  # more would overfit so few maps
batch: 1
learning_rate: 0.01
tuning: {share: 0}
