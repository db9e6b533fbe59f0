# snakemake --profile profiles/slurm. Copy this folder to set your account and partitions.
# Each rule declares its own memory, minutes and GPU (workflow/rules); no GPU is requested if runtime.device is cpu.
executor: slurm
jobs: 50
cores: 2                    # the most that a job asks for. A GPU needs `--cores 8`, to decode images fast enough.
local-cores: 2              # downloads and checks run on the submitting machine
latency-wait: 30
retries: 2                  # a pre-empted job resumes from its last finished chunk

# Uncomment these, with your own names. Every rule that can ask for a GPU is listed.
# default-resources:
#   slurm_account: my_account
#   slurm_partition: cpu
# set-resources:
#   train_convnet: {slurm_partition: gpu}
#   extract: {slurm_partition: gpu, mem_mb: 16000, runtime: 240}
#   extract_shard: {slurm_partition: gpu, mem_mb: 16000, runtime: 240}
#   embed_images: {slurm_partition: gpu}
#   embed_images_shard: {slurm_partition: gpu}
#   label: {slurm_partition: gpu}
#   label_shard: {slurm_partition: gpu}
#   hide_regions: {slurm_partition: gpu}
#   hide_regions_shard: {slurm_partition: gpu}

# Short jobs wait longer in the queue than they run, so several go in one submission.
groups:
  render_elements: images
  read_truth: truth
  fit: fits
  fit_reference: fits
  collect_tables: publishing
  draw_figures: publishing
  write_report: publishing
group-components:
  images: 5
  truth: 5
  fits: 4
