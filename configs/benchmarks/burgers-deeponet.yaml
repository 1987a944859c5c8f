# Burgers' equation with a DeepONet, which must learn from the data that shifts change nothing.
data: {validation: 0.02, symmetries: [shift]}
model: {arch: deeponet, width: 64, depth: 4, modes: 32, norm: false}
steps: 6000
batch: 64
learning_rate: 0.005
weight_decay: 0.01
