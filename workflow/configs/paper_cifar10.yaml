# yaml-language-server: $schema=config.schema.json
# Fig. 8b: CIFAR-10 with the paper's own models. It has been run only on small stand-in files and tiny
# random-weight models; docs/reproduction.md says where to get the data and the DINOv3 weights.
study: paper_cifar10

datasets:
  task: {kind: cifar10}                                      # downloaded
  broden: {kind: concept_folders, path: data/broden_concepts}

concepts:
  gpt: {url: "https://raw.githubusercontent.com/Trustworthy-ML-Lab/Label-free-CBM/main/data/concept_sets/cifar10_filtered.txt"}
  conceptnet: {url: "https://raw.githubusercontent.com/Trustworthy-ML-Lab/Label-free-CBM/main/data/concept_sets/ablation/conceptnet_cifar10_filtered.txt"}
  broden: {dataset: broden}

backbones:
  clip_rn50: {kind: open_clip, model: RN50, pretrained: openai, layer: layer4}
  clip_text: {kind: open_clip, model: ViT-B-16, pretrained: openai}

labellers:
  clip_gpt: {kind: open_clip, precision: auto, concepts: gpt, model: ViT-B-16, pretrained: openai}
  dinov3_gpt: {kind: dinov3, precision: auto, concepts: gpt, weights: data/dinov3/text_head.pth, backbone_weights: data/dinov3/backbone.pth}
  grounding_dino_gpt: {kind: grounding_dino, precision: auto, concepts: gpt, threshold: 0.15}
  clip_conceptnet: {kind: open_clip, precision: auto, concepts: conceptnet, model: ViT-B-16, pretrained: openai}
  dinov3_conceptnet: {kind: dinov3, precision: auto, concepts: conceptnet, weights: data/dinov3/text_head.pth, backbone_weights: data/dinov3/backbone.pth}
  grounding_dino_conceptnet: {kind: grounding_dino, precision: auto, concepts: conceptnet, threshold: 0.15}
  clip_broden: {kind: open_clip, precision: auto, concepts: broden, model: ViT-B-16, pretrained: openai}
  dinov3_broden: {kind: dinov3, precision: auto, concepts: broden, weights: data/dinov3/text_head.pth, backbone_weights: data/dinov3/backbone.pth}
  grounding_dino_broden: {kind: grounding_dino, precision: auto, concepts: broden, threshold: 0.15}

models:
  pcbm_broden: {method: pcbm, source: broden, examples: 50}
  lfcbm_clip_gpt: {method: lfcbm, source: clip_gpt, min_top_score: 0.25, min_similarity: 0.45}
  lfcbm_dinov3_gpt: {method: lfcbm, source: dinov3_gpt, min_similarity: 0.45}
  vlgcbm_gpt: {method: vlgcbm, source: grounding_dino_gpt}
  lfcbm_clip_conceptnet: {method: lfcbm, source: clip_conceptnet, min_top_score: 0.25, min_similarity: 0.45}
  lfcbm_dinov3_conceptnet: {method: lfcbm, source: dinov3_conceptnet, min_similarity: 0.45}
  vlgcbm_conceptnet: {method: vlgcbm, source: grounding_dino_conceptnet}
  lfcbm_clip_broden: {method: lfcbm, source: clip_broden, min_top_score: 0.25, min_similarity: 0.45}
  lfcbm_dinov3_broden: {method: lfcbm, source: dinov3_broden, min_similarity: 0.45}
  vlgcbm_broden: {method: vlgcbm, source: grounding_dino_broden}
  pcbm_text: {method: pcbm_text, concepts: conceptnet}

experiments:
  random:
    kind: random_baseline
    backbone: clip_rn50
    sizes: [2, 5, 10, 25, 50, 100, 150, 200]
    models:
      - pcbm_broden
      - lfcbm_clip_gpt
      - lfcbm_dinov3_gpt
      - vlgcbm_gpt
      - lfcbm_clip_conceptnet
      - lfcbm_dinov3_conceptnet
      - vlgcbm_conceptnet
      - lfcbm_clip_broden
      - lfcbm_dinov3_broden
      - vlgcbm_broden
  text: {kind: random_baseline, backbone: clip_text, sizes: [2, 5, 10, 25, 50, 100, 150, 200], models: [pcbm_text]}
