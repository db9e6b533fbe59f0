"""Runs one job:  run_job.py PACKAGE_FOLDER JOB_FILE THREADS

The package is loaded from its folder. Putting the parent on PYTHONPATH would let the packages installed beside it
shadow those of a conda environment.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location

if __name__ == "__main__":
    folder, job_file, threads = sys.argv[1:]
    spec = spec_from_file_location("cbm_audit", f"{folder}/__init__.py")
    sys.modules["cbm_audit"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["cbm_audit"])

    from cbm_audit.core.garbage import collect_seldom

    collect_seldom()

    from cbm_audit.study.execute import main

    sys.exit(main(job_file, threads))
