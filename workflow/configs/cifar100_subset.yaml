# yaml-language-server: $schema=config.schema.json
# Fig. 4's random curve on a CIFAR-100 subset kept as class folders (train/<class>/, test/<class>/).
# ResNet-18 stands in for the paper's CLIP RN50; paper_cifar100.yaml is the study as published.
study: cifar100_subset
credit: >-
  CIFAR-100: Krizhevsky, "Learning Multiple Layers of Features from Tiny Images", 2009. A subset of 100 training and
  20 test images a class. The backbone, an ImageNet ResNet-18, stands in for the paper's CLIP RN50.

datasets:
  task: {kind: folder, path: data/cifar100-subset}

backbones:
  resnet18: {kind: timm, model: resnet18.a1_in1k}

experiments:
  random: {kind: random_baseline, sizes: [10, 25, 50, 100, 200, 400, 600, 824, 1000]}
