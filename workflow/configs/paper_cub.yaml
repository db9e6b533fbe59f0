# yaml-language-server: $schema=config.schema.json
# Figs. 8a, 12 and 13: CUB with the paper's own models. It has been run only on small stand-in files and tiny
# random-weight models; docs/reproduction.md says where to get the data and the DINOv3 weights.
study: paper_cub

datasets:
  task: {kind: cub, path: data/CUB_200_2011.tgz}                # or its folder; `attributes: koh` for Koh's 112
  broden: {kind: concept_folders, path: data/broden_concepts}

concepts:
  gpt: {url: "https://raw.githubusercontent.com/Trustworthy-ML-Lab/Label-free-CBM/main/data/concept_sets/cub_filtered.txt"}
  broden: {dataset: broden}

backbones:                  # a stand-in: the paper's is imgclsmob's ResNet-18 (pytorchcv), read at features.final_pool
  resnet18: {kind: timm, model: resnet18.tv_in1k}

labellers:                  # those without `concepts` are asked about CUB's own attributes, put into words
  clip: {kind: open_clip, precision: auto, model: ViT-B-16, pretrained: openai}
  dinov3: {kind: dinov3, precision: auto, weights: data/dinov3/text_head.pth, backbone_weights: data/dinov3/backbone.pth}
  grounding_dino: {kind: grounding_dino, precision: auto, threshold: 0.15}
  clip_gpt: {kind: open_clip, precision: auto, concepts: gpt, model: ViT-B-16, pretrained: openai}
  dinov3_gpt: {kind: dinov3, precision: auto, concepts: gpt, weights: data/dinov3/text_head.pth, backbone_weights: data/dinov3/backbone.pth}
  grounding_dino_gpt: {kind: grounding_dino, precision: auto, concepts: gpt, threshold: 0.15}
  clip_broden: {kind: open_clip, precision: auto, concepts: broden, model: ViT-B-16, pretrained: openai}
  dinov3_broden: {kind: dinov3, precision: auto, concepts: broden, weights: data/dinov3/text_head.pth, backbone_weights: data/dinov3/backbone.pth}
  grounding_dino_broden: {kind: grounding_dino, precision: auto, concepts: broden, threshold: 0.15}
  noise40: {kind: flips, rate: 0.40}

models:
  pcbm_task: {method: pcbm, source: task}
  pcbm_broden: {method: pcbm, source: broden, examples: 50}
  lfcbm_clip: {method: lfcbm, source: clip}
  lfcbm_dinov3: {method: lfcbm, source: dinov3}
  vlgcbm: {method: vlgcbm, source: grounding_dino}
  lfcbm_clip_gpt: {method: lfcbm, source: clip_gpt, min_top_score: 0.25, min_similarity: 0.45}
  lfcbm_dinov3_gpt: {method: lfcbm, source: dinov3_gpt, min_similarity: 0.45}
  vlgcbm_gpt: {method: vlgcbm, source: grounding_dino_gpt}
  lfcbm_clip_broden: {method: lfcbm, source: clip_broden, min_top_score: 0.25, min_similarity: 0.45}
  lfcbm_dinov3_broden: {method: lfcbm, source: dinov3_broden, min_similarity: 0.45}
  vlgcbm_broden: {method: vlgcbm, source: grounding_dino_broden}

experiments:
  random: {kind: random_baseline, sizes: [10, 25, 50, 100, 200, 400, 600, 800, 1000]}
  errors: {kind: surrogate_errors, labellers: [clip, dinov3, grounding_dino, noise40]}
  audit: {kind: audit, models: [pcbm_task, lfcbm_clip, vlgcbm], examples: 2}
