# A small version of the paper's analyses on simulated neurons. It needs no download and no GPU.
study: demo

dataset: {name: simulated, n_images: 2000, n_neurons: 48, crop: 80}

models:
  - pixels
  - {name: gabor, variants: all, grid: {k: [0.3, 0.6, 1], c: [0.05, 0.25, 1], alpha: [0.5, 1]}}
  - name: vgg19
    weights: random
    controls: [single_relu]
    layers: &vgg [conv1_1, pool1, conv2_2, pool2, conv3_1, pool3]
  - {name: vgg19, weights: random, sizes: [20], layers: *vgg}
  - {name: alexnet, weights: random, controls: [single_relu]}

seeds: 2
input: {size: 40}
readout: {penalty: 0.03, refit: false}
audit: {tuned_penalty: true, known_depth: 8}
compare_families: true
claims: true

figures:
  two_models: {plot: layers, models: [alexnet], scatter: [alexnet, gabor]}

architectures:
  networks: [alexnet, alexnet_modified]
