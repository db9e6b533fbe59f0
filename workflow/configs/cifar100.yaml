# yaml-language-server: $schema=config.schema.json
# Fig. 4 on all of CIFAR-100, with the paper's backbone. CLIP RN50 also labels the images, where the paper has CLIP
# ViT-B/16 and Grounding DINO; paper_cifar100.yaml is the study with those.
study: cifar100
credit: >-
  CIFAR-100: Krizhevsky, "Learning Multiple Layers of Features from Tiny Images", 2009. Concept lists: Oikarinen et
  al., "Label-free Concept Bottleneck Models", 2023. As the labeller, CLIP RN50 stands in for the paper's CLIP ViT-B/16
  and Grounding DINO.
seeds: [0]                  # on 50,000 training images, another seed moves the models' accuracies little

datasets:                   # class folders under train/ and test/, or the official archive. Without `path`, it is downloaded.
  task: {kind: cifar100, path: data/cifar-100}

concepts:
  gpt: {path: data/concept-lists/cifar100_gpt.txt}
  conceptnet: {path: data/concept-lists/cifar100_conceptnet.txt}

backbones:                  # the first one's pass serves the other two, and the labellers
  clip_rn50: {<<: &clip {kind: open_clip, model: RN50, pretrained: openai, precision: auto}, layer: layer4+output}
  layer4: {<<: *clip, layer: layer4}        # as in the paper
  embedding: *clip                          # as in the code of PCBM and LF-CBM

labellers:
  clip_gpt: {<<: *clip, concepts: gpt}
  clip_conceptnet: {<<: *clip, concepts: conceptnet}

models:
  lfcbm_gpt: {method: lfcbm, source: clip_gpt}
  lfcbm_conceptnet: {method: lfcbm, source: clip_conceptnet}
  vlgcbm_gpt: {method: vlgcbm, source: clip_gpt}
  vlgcbm_conceptnet: {method: vlgcbm, source: clip_conceptnet}
  pcbm_text_gpt: {method: pcbm_text, concepts: gpt}
  pcbm_text_conceptnet: {method: pcbm_text, concepts: conceptnet}

experiments:
  random:
    kind: random_baseline
    backbone: layer4
    sizes: &sizes [10, 25, 50, 100, 200, 452, 892]
    models: [lfcbm_gpt, lfcbm_conceptnet, vlgcbm_gpt, vlgcbm_conceptnet]
  embedding:
    kind: random_baseline
    backbone: embedding
    sizes: *sizes
    models: [lfcbm_gpt, pcbm_text_gpt, pcbm_text_conceptnet]

runtime: {engine: openvino}
