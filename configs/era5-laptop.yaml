# ERA5 at 5.625° on a laptop, overnight. Tested for a few steps; it has not been trained to the end.
# pipelines/train.sh ingests its data, trains it and scores it.
model: {width: 96, depth: 4, knots: 8}
minutes: 480
batch: 4
learning_rate: 0.005
ema: 0.999
tuning: {share: 0.1, years: 60, candidates: 3}
