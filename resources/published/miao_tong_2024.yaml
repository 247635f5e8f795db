# Values published by Miao & Tong (2024), Journal of Vision, for the recording of Cadena et al. (2019).
# None of them is ours. docs/paper.md gives the rule by which each kind of claim is judged.

departures:
  vgg19 pretrained: torchvision's VGG-19 weights
  alexnet_modified pretrained: retrained weights
  vgg19_stride3 pretrained: retrained weights
  vgg19_stride2x2 pretrained: retrained weights

selections:
  - &vgg {model: vgg19, variant: pretrained, size: 40}
  - &vgg_conv3_1 {<<: *vgg, layer: conv3_1}
  - &alexnet {model: alexnet, variant: pretrained, size: 40}
  - &alexnet_conv1 {<<: *alexnet, layer: conv1}
  - &modified {model: alexnet_modified, variant: pretrained, size: 40}
  - &modified_conv1 {<<: *modified, layer: conv1}
  - &modified_conv2 {<<: *modified, layer: conv2}
  - &modified_pool1 {<<: *modified, layer: pool1}
  - &stride3 {model: vgg19_stride3, variant: pretrained, size: 40}
  - &stride2x2 {model: vgg19_stride2x2, variant: pretrained, size: 40}
  - &gabor {model: gabor, size: 40}
  - &base {<<: *gabor, variant: base}
  - &saturation {<<: *gabor, variant: saturation}

claims:
  - {where: Fig. 2, claim: "VGG-19's best layer",
     kind: best_layer, of: *vgg, layer: conv3_1}
  - {where: Fig. 2, claim: "VGG-19 conv3_1",
     kind: value, of: *vgg_conv3_1, r: 0.5158}
  - {where: Fig. 2, claim: "AlexNet's best layer",
     kind: best_layer, of: *alexnet, layer: conv1}
  - {where: Fig. 2, claim: "AlexNet conv1",
     kind: value, of: *alexnet_conv1, r: 0.4887}
  - {where: Fig. 2, claim: "AlexNet after conv1",
     kind: falling, of: *alexnet_conv1, published: falls}
  - {where: Fig. 2, claim: "VGG-19 conv3_1 against AlexNet conv1",
     kind: difference, of: *vgg_conv3_1, against: *alexnet_conv1, direction: above, significant: true, t: 10.09}
  - {where: Fig. 3, claim: "Modified AlexNet's best layer",
     kind: best_layer, of: *modified, layer: pool1}
  - {where: Fig. 3, claim: "Modified AlexNet pool1",
     kind: value, of: *modified_pool1, r: 0.5167}
  - {where: Fig. 3, claim: "Modified AlexNet after pool1",
     kind: falling, of: *modified_pool1, published: falls}
  - {where: Fig. 3, claim: "Modified AlexNet pool1 against VGG-19 conv3_1",
     kind: difference, of: *modified_pool1, against: *vgg_conv3_1, direction: above, significant: false, t: "0.680"}
  - {where: Fig. 3, claim: "Modified AlexNet conv2 against conv1",
     kind: difference, of: *modified_conv2, against: *modified_conv1, direction: above, significant: true, t: 6.9}
  - {where: Fig. 3, claim: "Single neurons: modified AlexNet conv2 against conv1",
     kind: neuron_counts, of: *modified_conv2, against: *modified_conv1, published: "41 better, 0 worse"}
  - {where: Fig. 3, claim: "Single neurons: modified AlexNet pool1 against conv1",
     kind: neuron_counts, of: *modified_pool1, against: *modified_conv1, published: "55 better, 1 worse"}
  - {where: Fig. 4, claim: "VGG-19's best layer at 20 px",
     kind: best_layer, of: {<<: *vgg, size: 20}, layer: pool2}
  - {where: Fig. 4, claim: "VGG-19's best layer at 40 px",
     kind: best_layer, of: {<<: *vgg, size: 40}, layer: conv3_1}
  - {where: Fig. 4, claim: "VGG-19's best layer at 80 px",
     kind: best_layer, of: {<<: *vgg, size: 80}, layer: conv4_1}
  - {where: Fig. 5, claim: "Best layer of VGG-19 with stride 3",
     kind: best_layer, of: *stride3, layer: conv2_1}
  - {where: Fig. 5, claim: "VGG-19 with stride 3 against standard VGG-19",
     kind: difference, of: *stride3, against: *vgg, direction: below, significant: true}
  - {where: Fig. 5, claim: "Best layer of VGG-19 with two strides of 2",
     kind: best_layer, of: *stride2x2, layer: conv2_1}
  - {where: Fig. 5, claim: "VGG-19 with two strides of 2 against standard VGG-19",
     kind: difference, of: *stride2x2, against: *vgg, direction: below, significant: true}
  - {where: Fig. 6, claim: "Best layer of untrained VGG-19",
     kind: best_layer, of: {<<: *vgg, variant: random}, layer: pool2}
  - {where: Fig. 6, claim: "Best layer of untrained VGG-19 with one ReLU",
     kind: best_layer, of: {<<: *vgg, variant: single_relu}, layer: pool2}
  - {where: Fig. 6, claim: "Best layer of untrained AlexNet",
     kind: best_layer, of: {<<: *alexnet, variant: random}, layer: pool1}
  - {where: Fig. 6, claim: "Best layer of untrained modified AlexNet",
     kind: best_layer, of: {<<: *modified, variant: random}, layer: pool1}
  - {where: Fig. 7, claim: "Gabor pyramid",
     kind: value, of: *base, r: 0.4946}
  - {where: Fig. 7, claim: "Gabor pyramid against AlexNet conv1",
     kind: difference, of: *base, against: *alexnet_conv1, direction: above, significant: false, t: 1.92}
  - {where: Fig. 7, claim: "Saturation: best exponent",
     kind: best_layer, of: *saturation, layer: k0.6}
  - {where: Fig. 7, claim: "Saturation",
     kind: value, of: *saturation, r: 0.4979}
  - {where: Fig. 7, claim: "Saturation against the base pyramid",
     kind: difference, of: *saturation, against: *base, direction: above, significant: true, t: 3.94}
  - {where: Fig. 7, claim: "Saturation against AlexNet conv1",
     kind: difference, of: *saturation, against: *alexnet_conv1, direction: above, significant: true, t: 3.13}
  - {where: Fig. 7, claim: "Cross-orientation: best parameters",
     kind: best_layer, of: {<<: *gabor, variant: cross_orientation}, layer: c0.25}
  - {where: Fig. 7, claim: "Cross-orientation",
     kind: value, of: {<<: *gabor, variant: cross_orientation}, r: 0.4976}
  - {where: Fig. 7, claim: "Cross-orientation against the base pyramid",
     kind: difference, of: {<<: *gabor, variant: cross_orientation}, against: *base, direction: above, significant: true, t: 4.32}
  - {where: Fig. 7, claim: "Tuned surround: best parameters",
     kind: best_layer, of: {<<: *gabor, variant: tuned_surround}, layer: c0.25_alpha0.75}
  - {where: Fig. 7, claim: "Tuned surround",
     kind: value, of: {<<: *gabor, variant: tuned_surround}, r: 0.5002}
  - {where: Fig. 7, claim: "Tuned surround against the base pyramid",
     kind: difference, of: {<<: *gabor, variant: tuned_surround}, against: *base, direction: above, significant: true, t: 7.39}
  - {where: Fig. 7, claim: "Untuned surround: best parameters",
     kind: best_layer, of: {<<: *gabor, variant: untuned_surround}, layer: c0.1_alpha0.75}
  - {where: Fig. 7, claim: "Untuned surround",
     kind: value, of: {<<: *gabor, variant: untuned_surround}, r: 0.4992}
  - {where: Fig. 7, claim: "Untuned surround against the base pyramid",
     kind: difference, of: {<<: *gabor, variant: untuned_surround}, against: *base, direction: above, significant: true, t: 6.33}
  - {where: Fig. 7, claim: "Cross-orientation after saturation",
     kind: value, of: {<<: *gabor, variant: saturated_cross_orientation}, r: 0.4977}
  - {where: Fig. 7, claim: "Cross-orientation after saturation, against saturation",
     kind: difference, of: {<<: *gabor, variant: saturated_cross_orientation}, against: *saturation, direction: below, significant: false, t: 0.58}
  - {where: Fig. 7, claim: "Tuned surround after saturation",
     kind: value, of: {<<: *gabor, variant: saturated_tuned_surround}, r: 0.4982}
  - {where: Fig. 7, claim: "Tuned surround after saturation, against saturation",
     kind: difference, of: {<<: *gabor, variant: saturated_tuned_surround}, against: *saturation, direction: above, significant: false, t: 0.29}
  - {where: Fig. 7, claim: "Untuned surround after saturation",
     kind: value, of: {<<: *gabor, variant: saturated_untuned_surround}, r: 0.4991}
  - {where: Fig. 7, claim: "Untuned surround after saturation, against saturation",
     kind: difference, of: {<<: *gabor, variant: saturated_untuned_surround}, against: *saturation, direction: above, significant: true, t: 2.17}
  - {where: Fig. 7, claim: "The best Gabor model against VGG-19 conv3_1",
     kind: difference, of: *gabor, against: *vgg_conv3_1, direction: below, significant: true}
  - {where: Fig. 7, claim: "The best Gabor model against modified AlexNet pool1",
     kind: difference, of: *gabor, against: *modified_pool1, direction: below, significant: true}
  - {where: Methods, claim: "Gaussian against Poisson readout of VGG-19",
     kind: gaussian, of: *vgg, published: very similar}
  - {where: Methods, claim: "Gaussian against Poisson readout of AlexNet",
     kind: gaussian, of: *alexnet, published: very similar}
  - {where: Methods, claim: "Gaussian against Poisson readout of modified AlexNet",
     kind: gaussian, of: *modified, published: very similar}
  - {where: Ceiling, claim: "Lower bound (115 neurons)",
     kind: ceiling, bound: ceiling_lower, r: 0.3944}
  - {where: Ceiling, claim: "Upper bound (115 neurons)",
     kind: ceiling, bound: ceiling_upper, r: 0.6811}
  - {where: Ceiling, claim: "VGG-19 conv3_1 on single trials",
     kind: single_trial, of: *vgg_conv3_1, r: 0.3791}
  - {where: Ceiling, claim: "VGG-19 conv3_1 against the lower bound",
     kind: below_lower_bound, of: *vgg_conv3_1, direction: below, significant: true, t: 2.45}
  - {where: Ceiling, claim: "Modified AlexNet pool1 on single trials",
     kind: single_trial, of: *modified_pool1, r: 0.3809}
  - {where: Ceiling, claim: "Modified AlexNet pool1 against the lower bound",
     kind: below_lower_bound, of: *modified_pool1, direction: below, significant: true, t: 2.28}
