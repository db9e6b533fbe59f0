# yaml-language-server: $schema=config.schema.json
# A study of your own images. Run it with `cbm-audit run`; docs/config.md lists every key.
study: my_study             # results go to results/my_study/
seeds: [0, 1, 2]

datasets:
  task:
    kind: folder
    path: images            # class folders (optionally under train/ and test/), or any layout if the table has classes
    labels: labels.csv      # columns: path, optionally class and split, then one a concept. Empty cells are unknown.
    # groups: patient       # the column that says which images belong together
  # To learn concepts from other images, add them and use them as a pcbm's source:
  # probes: {kind: concept_folders, path: concepts}     # <concept>/positives/* and <concept>/negatives/*

backbones:
  resnet18:
    kind: timm              # or open_clip, transformers, dinov3, custom
    model: resnet18.a1_in1k
    layer: output           # or a layer's name, such as layer3; a wrong one lists the right ones
    pooling: mean

# With no concept labels at all, name the concepts here, and uncomment `siglip` and `lfcbm_siglip` below.
# concepts:
#   mine: {names: [stripes, fur, wheels]}               # or {path: concepts.txt}

labellers:
  noise25: {kind: flips, rate: 0.25}                    # a control: the true labels, flipped at random
  # SigLIP scores concepts that have no labels, at a few images a second without a GPU.
  # siglip: {kind: transformers, model: google/siglip-base-patch16-224, precision: auto, concepts: mine, template: "a photo with {concept}"}
  # Other vision-language models. Without a GPU, each of these takes about a second an image.
  # owlvit: {kind: owlvit, images: 500, template: "a {concept}", threshold: 0.1}
  # smolvlm: {kind: vqa, images: 500, template: "Does the image show {concept}? Answer Yes or No."}
  # mine: {kind: file, path: model_labels.csv}

models:                     # `source` is a dataset for pcbm, and a labeller for the others
  pcbm: {method: pcbm, source: task}
  lfcbm_noise25: {method: lfcbm, source: noise25}
  # lfcbm_siglip: {method: lfcbm, source: siglip}
  # vlgcbm: {method: vlgcbm, source: owlvit}

experiments:
  audit: {kind: audit}                                  # a verdict and example images for each concept of each model
  faithfulness: {kind: faithfulness}                    # needs true concept labels
  errors: {kind: surrogate_errors, labellers: [noise25]}
  random: {kind: random_baseline, sizes: [2, 5, 10, 20, 50, 100]}     # needs classes
  # sheet: {kind: label_sheet, budget: 100}             # images to label, if you have no true labels yet
  # repair: {kind: repair, models: [vlgcbm]}

runtime:                    # changing these recomputes nothing
  device: auto              # CUDA, else MPS, else the CPU
  batch_size: 16
