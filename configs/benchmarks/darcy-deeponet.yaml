# Darcy's law with a DeepONet, on 17x17 sensors.
data: {validation: 0.02, symmetries: [mirror, transpose]}
model: {arch: deeponet, width: 64, depth: 3, modes: 17, norm: false}
steps: 2500
batch: 64
learning_rate: 0.005
weight_decay: 0.3
