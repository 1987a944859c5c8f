# The bundled model `starter`, part 1 of 2: one-step training. starter-2.yaml has the commands.
data:
  prognostic: [z, t, u, v, q850, sp]
  diagnostic: [tp, t2m]
  start: 2001-04-01  # the stratosphere is still spinning up before this
  validation: 0.02
model: {width: 80, depth: 3, inner_latitudes: 32}
step: {diurnal: false, clip: null}  # the GCM has no day and night
stages: [{loss: l2}]
steps: 6000
batch: 4
learning_rate: 0.006
tuning: {share: 0}
