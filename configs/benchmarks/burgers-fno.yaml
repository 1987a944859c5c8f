# Burgers' equation, from the start to time 1.
data: {validation: 0.02}
model: {arch: fno, width: 32, depth: 4, modes: 24, position: false, norm: false, inner_points: 128}
steps: 4000
batch: 16
learning_rate: 0.01
weight_decay: 0.01
