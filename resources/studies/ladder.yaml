# The depth ladder beside the paper's models and the other readouts, on simulated neurons at the paper's size.
study: ladder

dataset: {name: simulated, seed: 47, crop: 80}

models:
  - {name: ladder, stages: [1, 2, 3]}
  - name: gabor
    variants: [base, saturation, cross_orientation, tuned_surround, untuned_surround]
    grid: {k: 0.6, c: [0.05, 0.25], alpha: [0.5, 0.75, 1]}
  - {name: vgg16, layers: [pool1, conv2_1, conv2_2, pool2, conv3_1, conv3_2]}
  - {name: vgg16, layers: [pool2], readout: ridge}
  - {name: vgg16, layers: [pool2], readout: factorised}

input: {size: 40}
readout: {kind: lasso, refit: false}
audit: {known_depth: 0}
