# Snakemake loads this by itself.
# A manifest's name holds a digest of everything that its result depends on, so the other triggers would only rerun
# jobs for nothing: after a reinstall, a move, a new batch size, or adding or dropping --use-conda.
rerun-triggers: [mtime]
# Manifests are written last and atomically, and a job that was killed resumes where it stopped.
rerun-incomplete: true
# The default scheduler starts an integer-programming solver for each round of jobs.
scheduler: greedy
