# The size of ACE2: a 1° Gauss grid (ingest with --grid 180x360), width 384 and 8 blocks. Tested for
# one step on a CPU and a small grid; it has not been trained to the end.
model: {width: 384, depth: 8, knots: 32}
step: {history: 1, clip: 12}  # storms stand out more on a fine grid
stages:
  - {share: 0.7, loss: l2}
  - {share: 0.3, loss: crps, lengths: [1, 1, 1, 2, 2, 4, 12, 20]}
minutes: 6000
epochs: 100
batch: 2
learning_rate: 0.001
ema: 0.999
tuning: {share: 0.05, years: 100, members: 8, candidates: 4}
