# Snakemake loads this by itself.
# The workflow compares settings, code and contents itself (cbm_audit.study.plan). Snakemake's other triggers would
# only rerun jobs for nothing: after a move, a new batch size, or adding or dropping --use-conda.
rerun-triggers: [mtime]
# Results are moved into place whole, so there is nothing to clear away after a failure, and a killed job resumes.
keep-incomplete: true
rerun-incomplete: true
# The workflow has a lock of its own, which makes a second run wait and which a killed run doesn't leave behind.
nolock: true
# So that one run shows every problem.
keep-going: true
# The default scheduler starts an integer-programming solver for each round of jobs.
scheduler: greedy
