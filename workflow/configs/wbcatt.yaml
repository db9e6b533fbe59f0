# yaml-language-server: $schema=config.schema.json
# The worked example of docs/wbcatt.md: white blood cells with 11 human-labelled attributes.
study: wbcatt
credit: >-
  Images: "A dataset for peripheral blood cell images", Hospital Clinic of Barcelona (Mendeley Data snkd93bnjr),
  CC BY 4.0. Labels: Tsutsui, Pang and Wen, WBCAtt, NeurIPS 2023, MIT. A subset of 2,500 images.

datasets:
  task: {kind: folder, path: data/wbcatt/images, labels: data/wbcatt/labels.csv}

backbones:
  resnet18: {kind: timm, model: resnet18.a1_in1k}

labellers:
  second_annotation: {kind: file, path: data/wbcatt/second_annotation.csv}    # other people, 658 images
  noise25: {kind: flips, rate: 0.25}
  smolvlm:
    kind: vqa
    images: 400
    precision: auto
    threshold: median       # the model leans to one answer for a whole question, so 0.5 would give constant labels
    template: "Does this white blood cell have {concept}? Answer Yes or No."
    prompts:
      cell_size=big: a large size
      cell_size=small: a small size
      cell_shape=irregular: an irregular outline
      cell_shape=round: a round outline
      nucleus_shape=irregular: an irregular nucleus
      nucleus_shape=segmented-bilobed: a nucleus with two lobes
      nucleus_shape=segmented-multilobed: a nucleus with many lobes
      nucleus_shape=unsegmented-band: a band-shaped nucleus
      nucleus_shape=unsegmented-indented: an indented nucleus
      nucleus_shape=unsegmented-round: a round nucleus
      nuclear_cytoplasmic_ratio=high: a nucleus that fills most of it
      nuclear_cytoplasmic_ratio=low: plenty of cytoplasm
      chromatin_density=densely: dense chromatin
      chromatin_density=loosely: loose chromatin
      cytoplasm_vacuole: vacuoles
      cytoplasm_texture=clear: clear cytoplasm
      cytoplasm_texture=frosted: frosted cytoplasm
      cytoplasm_colour=blue: blue cytoplasm
      cytoplasm_colour=light blue: light blue cytoplasm
      cytoplasm_colour=purple blue: purple-blue cytoplasm
      granule_type=coarse: coarse granules
      granule_type=nil: smooth cytoplasm without granules
      granule_type=round: round granules
      granule_type=small: small granules
      granule_colour=nil: no coloured granules
      granule_colour=pink: pink granules
      granule_colour=purple: purple granules
      granule_colour=red: red granules
      granularity: granules

models:
  pcbm_human: {method: pcbm, source: task}
  lfcbm_smolvlm: {method: lfcbm, source: smolvlm}
  vlgcbm_smolvlm: {method: vlgcbm, source: smolvlm}

experiments:
  faithfulness: {kind: faithfulness}
  errors: {kind: surrogate_errors, labellers: [smolvlm, second_annotation, noise25]}
  audit: {kind: audit, models: [pcbm_human, vlgcbm_smolvlm], labellers: [smolvlm, second_annotation]}
  random: {kind: random_baseline, sizes: [2, 5, 10, 29, 64, 128]}
  repair: {kind: repair, models: [vlgcbm_smolvlm], budget: 100}
