# yaml-language-server: $schema=config.schema.json
# Fig. 4 on a CIFAR-100 subset kept as class folders (train/<class>/, test/<class>/).
# ResNet-18 and SigLIP stand in for the paper's two CLIP models; paper_cifar100.yaml is the study as published.
study: cifar100_subset
credit: >-
  CIFAR-100: Krizhevsky, "Learning Multiple Layers of Features from Tiny Images", 2009. A subset of 100 training and
  20 test images a class. The backbone, an ImageNet ResNet-18, stands in for the paper's CLIP RN50, and SigLIP
  for its CLIP ViT-B/16. Concept lists: Oikarinen et al., "Label-free Concept Bottleneck Models", 2023.

datasets:
  task: {kind: folder, path: data/cifar100-subset}

concepts:
  gpt: {path: data/concept-lists/cifar100_gpt.txt}
  conceptnet: {path: data/concept-lists/cifar100_conceptnet.txt}

backbones:
  resnet18: {kind: timm, model: resnet18.a1_in1k}

labellers:                  # one pass over a sample of the images serves both
  siglip_gpt: &siglip {kind: transformers, model: google/siglip-base-patch16-224, precision: auto, images: 2000, concepts: gpt}
  siglip_conceptnet: {<<: *siglip, concepts: conceptnet}

models:
  lfcbm_gpt: {method: lfcbm, source: siglip_gpt}
  lfcbm_conceptnet: {method: lfcbm, source: siglip_conceptnet}
  vlgcbm_gpt: {method: vlgcbm, source: siglip_gpt}
  vlgcbm_conceptnet: {method: vlgcbm, source: siglip_conceptnet}

experiments:
  random: {kind: random_baseline, sizes: [10, 25, 50, 100, 200, 400, 600, 824, 1000]}
