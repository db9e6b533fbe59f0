# 100 species of CUB-200-2011 with the 112 attributes of Koh et al. Every image of a species has the same attributes.
study: birds
credit: >-
  Images: Wah et al., "The Caltech-UCSD Birds-200-2011 Dataset", for non-commercial research only; a subset of 2,997.
  Attributes: its crowd workers' labels, by majority within each class (Koh et al., 2020). They are class-level, so
  a verdict says whether a score tells the species with an attribute from those without it.

datasets:
  task: {kind: folder, path: data/birds/images, labels: data/birds/labels.csv}

backbones:
  resnet18: {kind: timm, model: resnet18.a1_in1k}

labellers:
  siglip:
    kind: transformers
    model: google/siglip-base-patch16-224
    precision: auto
    template: "a photo of a bird with {concept}"

models:
  pcbm: {method: pcbm, source: task}
  lfcbm_siglip: {method: lfcbm, source: siglip}

experiments:
  audit: {kind: audit, examples: 0}
