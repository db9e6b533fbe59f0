# yaml-language-server: $schema=config.schema.json
# Fig. 9: shift between CUB and Broden. It has been run only on small stand-in files.
# The paper names two of its matched concepts (bill and beak, upperparts and body); the other parts are our choice.
study: paper_cub_broden
task: cub

datasets:
  cub:
    kind: cub
    path: data/CUB_200_2011.tgz
    not_visible: absent     # a part is present if any of its attributes is, so a hidden part is a negative
    concept_map:
      beak: "has_bill_*"
      body: "has_upperparts_*"
      eye: "has_eye_*"
      head: "has_head_*"
      leg: "has_leg_*"
      tail: "has_*tail_*"
      wing: "has_wing_*"
  broden:
    kind: broden
    path: data/broden1_224
    concept_map: {beak: beak, body: body, eye: eye, head: head, leg: leg, tail: tail, wing: wing}

backbones:                  # a stand-in: the paper's is imgclsmob's ResNet-18 (pytorchcv), read at features.final_pool
  resnet18: {kind: timm, model: resnet18.tv_in1k}

experiments:
  shift: {kind: shift, domains: [cub, broden], target_sample: balanced}
