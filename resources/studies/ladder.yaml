# The depth ladder beside the paper's models and the other readouts, on simulated neurons at the paper's size.
study: ladder

dataset: {name: simulated, seed: 21, crop: 80}

models:
  - {name: ladder, stages: [1, 2]}
  - {name: gabor, variants: [base, saturation, cross_orientation, tuned_surround], grid: {k: 0.6, c: 0.25, alpha: 0.75}}
  - {name: vgg16, layers: [conv2_2, pool2, conv3_1]}
  - {name: vgg16, layers: [pool2], readout: ridge}
  - {name: vgg16, layers: [pool2], readout: factorised}

audit: {known_depth: 0}
