# Shallow water on the sphere, in steps of an hour. Every network gets the same time.
data: {prognostic: [z, u, v], validation: 0.02}
step: {climate: false}
model: {width: 32, depth: 3}
minutes: 3
batch: 2
learning_rate: 0.01
weight_decay: 0.01
