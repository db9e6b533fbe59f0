# yaml-language-server: $schema=config.schema.json
# Figs. 8a, 12 and 13 on 100 species of CUB-200-2011, with the 112 attributes of Koh et al. SigLIP stands in for the
# paper's CLIP, and an ImageNet ResNet-18 for its fine-tuned one. docs/birds.md says how to arrange the files.
study: birds
credit: >-
  Images: Wah et al., "The Caltech-UCSD Birds-200-2011 Dataset", for non-commercial research only; a subset of 2,997.
  Attributes: its crowd workers' labels, by majority within each class (Koh et al., 2020). They are class-level, so
  a verdict says whether a score tells the species with an attribute from those without it.

datasets:
  task: {kind: folder, path: data/birds/images, labels: data/birds/labels.csv}

concepts:
  attributes: {dataset: task}
  gpt: {path: data/concept-lists/cub_gpt.txt}     # 370 concepts, from Oikarinen et al. (2023)

backbones:
  resnet18: {kind: timm, model: resnet18.a1_in1k}
  siglip: &siglip {kind: transformers, model: google/siglip-base-patch16-224, precision: auto}

labellers:                  # both read the backbone's image embeddings
  siglip: {<<: *siglip, template: &template "a photo of a bird with {concept}"}
  siglip_gpt: {<<: *siglip, concepts: gpt}
  noise40: {kind: flips, rate: 0.40}

models:
  pcbm: {method: pcbm, source: task}
  lfcbm_siglip: {method: lfcbm, source: siglip}
  lfcbm_siglip_gpt: {method: lfcbm, source: siglip_gpt}
  pcbm_text: {method: pcbm_text, concepts: attributes, template: *template}

experiments:
  random:                   # Fig. 8a
    kind: random_baseline
    backbone: resnet18
    sizes: &sizes [10, 25, 50, 112, 200, 370]
    models: [pcbm, lfcbm_siglip, lfcbm_siglip_gpt]
  text: {kind: random_baseline, backbone: siglip, sizes: *sizes, models: [pcbm_text]}
  errors: {kind: surrogate_errors, backbone: resnet18, labellers: [siglip, noise40]}    # Figs. 12 and 13
  audit: {kind: audit, backbone: resnet18, models: [pcbm, lfcbm_siglip], examples: 0}
  audit_text: {kind: audit, backbone: siglip, models: [pcbm_text], examples: 0}
  repair50: {kind: repair, backbone: resnet18, models: [lfcbm_siglip], budget: 50}
  repair200: {kind: repair, backbone: resnet18, models: [lfcbm_siglip], budget: 200}
  where:                    # the hiding test, with CUB's part locations
    kind: locality
    backbone: resnet18
    models: [pcbm, lfcbm_siglip]
    regions: data/birds/parts.csv
