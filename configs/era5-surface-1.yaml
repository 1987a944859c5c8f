# The bundled model `era5-surface`, part 1 of 2: pre-training on the GCM. era5-surface-2.yaml has
# the commands.
name: era5-surface-gcm
data:
  prognostic: [msl, vo850]
  forcing: []
  static: []
  validation: 0.02
model: {width: 64, depth: 4, inner_latitudes: 32}
step: {diurnal: false, clip: null}
stages:
  - {share: 0.8}
  - {share: 0.2, lengths: [4], gradient_steps: 2}
steps: 4500
learning_rate: 0.008
perturbation: 0.02
tuning: {share: 0}
