# yaml-language-server: $schema=config.schema.json
# The whole workflow on a few small images. It downloads nothing, and its numbers mean nothing.
study: smoke
seeds: [0, 1]

datasets:
  scenes: {kind: elements, domain: backbone, images: 64, size: 64}
  task: {kind: elements, domain: task, images: 720, size: 64}
  ood: {kind: elements, domain: ood, images: 200, size: 64}

backbones:
  convnet: {kind: convnet, trained_on: scenes, epochs: 1}

labellers:
  noise25: {kind: flips, rate: 0.25}

models:
  pcbm_ood: {method: pcbm, source: ood}
  lfcbm_noise25: {method: lfcbm, source: noise25}

head: {lam: 0.01}

experiments:
  faithfulness: {kind: faithfulness}
  shift: {kind: shift, domains: [task, ood], target_sample: balanced, examples: 10}
  random: {kind: random_baseline, sizes: [2, 64]}
  errors: {kind: surrogate_errors, labellers: [noise25]}
  audit: {kind: audit, models: [lfcbm_noise25], examples: 2}

runtime: {device: cpu}
