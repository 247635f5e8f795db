# Miao & Tong (2024): CNN layers and Gabor models against macaque V1. docs/study-file.md explains each key.
study: miao_tong_2024

dataset: {name: cadena2019, crop: 80}

# The three modified networks have no published weights. To train them, set `imagenet: PATH`;
# to use a finished checkpoint, add `weights: PATH` to the model.
models:
  - {name: vgg19, controls: [random, single_relu]}
  - {name: vgg19, sizes: [20, 80]}
  - {name: alexnet, controls: [random, single_relu]}
  - {name: alexnet_modified, controls: [random, single_relu]}
  - vgg19_stride3
  - vgg19_stride2x2
  - {name: gabor, variants: all}

seeds: 10
input: {size: 40, colour: false}
readout: {penalty: 0.03, solver: exact, refit: false}
audit: {tuned_penalty: true}
compare_families: true
claims: true

figures:
  figure1: {plot: stimuli}
  figure2:
    plot: layers
    models:
      - {model: vgg19, variant: pretrained, size: 40}
      - {model: alexnet, variant: pretrained, size: 40}
  figure3:
    plot: layers
    models:
      - {model: alexnet_modified, variant: pretrained, size: 40}
    scatter:
      - {model: vgg19, variant: pretrained, size: 40, layer: conv3_1}
      - {model: alexnet_modified, variant: pretrained, size: 40, layer: pool1}
  figure4:
    plot: sizes
    models:
      - {model: vgg19, variant: pretrained}
  figure5:
    plot: layers
    models:
      - {model: vgg19_stride3, variant: pretrained, size: 40}
      - {model: vgg19_stride2x2, variant: pretrained, size: 40}
  figure6:
    plot: controls
    models: [vgg19, alexnet, alexnet_modified]
  figure7:
    plot: best
    models:
      - {model: vgg19, variant: pretrained, size: 40}
      - {model: alexnet_modified, variant: pretrained, size: 40}
      - gabor

architectures:
  table1: [vgg19]
  table2: [alexnet, alexnet_modified]
  table3: [vgg19_stride3, vgg19_stride2x2]
