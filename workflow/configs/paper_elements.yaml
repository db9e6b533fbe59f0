# yaml-language-server: $schema=config.schema.json
# Tables 1 and 2, Figs. 3, 5, 6, 8c, 10 and 11: Elements with the paper's own models. It has been run only on
# tiny random-weight models; docs/reproduction.md says where to get the DINOv3 weights.
study: paper_elements

datasets:
  scenes: {kind: elements, domain: backbone, images: 4100}
  task: {kind: elements, domain: task, images: 2000}
  near_all: {kind: elements, domain: near_all, images: 1000}
  near_some: {kind: elements, domain: near_some, images: 1000}
  ood: {kind: elements, domain: ood, images: 1500}

backbones:
  convnet: {kind: convnet, trained_on: scenes}

labellers:
  grounding_dino: {kind: grounding_dino, precision: auto, threshold: 0.15}
  noise25: {kind: flips, rate: 0.25}
  noise40: {kind: flips, rate: 0.40}
  # The paper doesn't say how it thresholds similarities. Each Elements concept is in about 30% of the images.
  clip: {kind: open_clip, precision: auto, model: ViT-B-16, pretrained: openai, threshold: "prevalence:0.3"}
  dinov3: {kind: dinov3, precision: auto, weights: data/dinov3/text_head.pth, backbone_weights: data/dinov3/backbone.pth, threshold: "prevalence:0.3"}

models:
  pcbm_task: {method: pcbm, source: task}
  pcbm_near_all: {method: pcbm, source: near_all}
  pcbm_near_some: {method: pcbm, source: near_some}
  pcbm_ood: {method: pcbm, source: ood}
  lfcbm_noise25: {method: lfcbm, source: noise25}
  lfcbm_clip: {method: lfcbm, source: clip}
  lfcbm_dinov3: {method: lfcbm, source: dinov3}
  vlgcbm: {method: vlgcbm, source: grounding_dino}

experiments:
  faithfulness: {kind: faithfulness}
  shift: {kind: shift, domains: [task, near_all, near_some, ood], target_sample: balanced}
  random: {kind: random_baseline, sizes: [1, 2, 3, 5, 10, 20, 40, 64, 128, 256]}
  errors: {kind: surrogate_errors, labellers: [grounding_dino, noise25, clip, dinov3, noise40]}
  leakage: {kind: leakage, models: [pcbm_task, pcbm_near_all, pcbm_near_some, pcbm_ood]}
  audit: {kind: audit}
