# yaml-language-server: $schema=config.schema.json
# Elements beyond the default study: more real labellers and their ranking, Table 2, both repairs,
# and other readings of the paper. To reuse the default study's backbone and OWL-ViT scores, first copy
# results/elements, without its figures, to results/elements_labellers.
study: elements_labellers

datasets:
  scenes: {kind: elements, domain: backbone, images: 4100}
  task: {kind: elements, domain: task, images: 2000}
  near_all: {kind: elements, domain: near_all, images: 1000}
  near_some: {kind: elements, domain: near_some, images: 1000}
  ood: {kind: elements, domain: ood, images: 1500}

backbones:
  convnet: {kind: convnet, trained_on: scenes}
  convnet_max: {kind: convnet, trained_on: scenes, pooling: max}
  convnet_seed1: {kind: convnet, trained_on: scenes, seed: 1}
  convnet_seed2: {kind: convnet, trained_on: scenes, seed: 2}

labellers:
  owlvit:                   # OWL-ViT, standing in for the paper's Grounding DINO
    kind: owlvit
    model: google/owlvit-base-patch32
    images: 360
    precision: auto
    template: "a {concept}"
    prompts: &wording
      plus: plus sign
      red: red shape
      green: green shape
      blue: blue shape
      solid: solid shape
      striped: striped shape
      dotted: dotted shape
    threshold: 0.1
    keep_embeddings: true
  clip_rn50:                # CLIP RN50, standing in for the paper's CLIP ViT-B/16
    kind: open_clip
    model: RN50
    pretrained: openai
    images: 1000
    precision: auto
    template: "a {concept}"
    prompts: *wording
    threshold: "prevalence:0.3"
  smolvlm:
    kind: vqa
    model: HuggingFaceTB/SmolVLM-256M-Instruct
    images: 360
    precision: auto
    template: "Is the object {concept}? Answer Yes or No."
    prompts: {circle: a circle, square: a square, triangle: a triangle, plus: a plus sign, solid: a solid colour}
  noise40: {kind: flips, rate: 0.40}

models:
  pcbm_task: {method: pcbm, source: task}
  pcbm_near_all: {method: pcbm, source: near_all}
  pcbm_near_some: {method: pcbm, source: near_some}
  pcbm_ood: {method: pcbm, source: ood}
  pcbm_near_all_target: {method: pcbm, source: near_all, negatives: target}
  pcbm_near_some_target: {method: pcbm, source: near_some, negatives: target}
  pcbm_ood_target: {method: pcbm, source: ood, negatives: target}
  lfcbm_clip_rn50: {method: lfcbm, source: clip_rn50}
  lfcbm_smolvlm: {method: lfcbm, source: smolvlm}
  vlgcbm_smolvlm: {method: vlgcbm, source: smolvlm}
  vlgcbm_smolvlm_soft: {method: vlgcbm, source: smolvlm, soft_labels: true}    # Eq. 21

experiments:
  faithfulness:
    {kind: faithfulness, backbone: convnet, models: [lfcbm_clip_rn50, lfcbm_smolvlm, vlgcbm_smolvlm, vlgcbm_smolvlm_soft]}
  errors: {kind: surrogate_errors, backbone: convnet, labellers: [owlvit, clip_rn50, smolvlm, noise40], images: 360}
  leakage: {kind: leakage, backbone: convnet, models: &pcbms [pcbm_task, pcbm_near_all, pcbm_near_some, pcbm_ood]}
  audit: {kind: audit, backbone: convnet, models: [vlgcbm_smolvlm], labellers: [owlvit, smolvlm]}
  repair: {kind: repair, backbone: convnet, budget: 50, models: [pcbm_near_all, pcbm_near_some, pcbm_ood, vlgcbm_smolvlm]}
  # What the paper leaves open, changed one thing at a time.
  max_pooling: {kind: faithfulness, backbone: convnet_max, models: *pcbms}
  seed1: {kind: faithfulness, backbone: convnet_seed1, models: *pcbms}
  seed2: {kind: faithfulness, backbone: convnet_seed2, models: *pcbms}
  target_negatives:
    {kind: faithfulness, backbone: convnet, models: [pcbm_near_all_target, pcbm_near_some_target, pcbm_ood_target]}
  shift_natural: {kind: shift, backbone: convnet, domains: &all [task, near_all, near_some, ood], target_sample: natural}
  shift_max_pooling: {kind: shift, backbone: convnet_max, domains: *all, target_sample: balanced}
