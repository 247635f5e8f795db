# The paper's study at full size on simulated neurons, to measure its time, memory and disk.
study: rehearsal

dataset: {name: simulated, crop: 80}

models:
  - {name: vgg16, sizes: [20, 40, 80]}
  - {name: vgg19, weights: random, controls: [single_relu]}
  - {name: alexnet, weights: random, controls: [single_relu]}
  - {name: alexnet_modified, weights: random, controls: [single_relu]}
  - {name: gabor, variants: all, grid: {k: [0.3, 0.6, 1], c: [0.05, 0.25, 1], alpha: [0.5, 1]}}

seeds: 1
input: {size: 40}
readout: {penalty: 0.03, refit: false}
compare_families: true
claims: true
