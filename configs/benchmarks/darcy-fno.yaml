# Darcy's law at 85x85.
data: {validation: 0.02, symmetries: [mirror, transpose]}
model: {arch: fno, width: 20, depth: 6, modes: 16, norm: false}
steps: 8000
batch: 4
learning_rate: 0.006
weight_decay: 0.01
