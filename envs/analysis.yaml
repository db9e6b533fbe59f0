# Third-party packages only: workflow/scripts/run_job.py loads cbm_audit from where Snakemake found it.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - dask-core>=2025.1
  - distributed>=2025.1
  - filelock>=3.13
  - h5py>=3.11
  - jinja2>=3.1
  - lazy-loader>=0.4
  - matplotlib-base>=3.9
  - numcodecs>=0.15
  - numpy>=2
  - openpyxl>=3.1
  - pandas>=2.2.2
  - pillow>=11
  - pyarrow>=16
  - platformdirs>=4
  - psutil>=5.9
  - pycocotools>=2.0.10
  - pydantic>=2.9
  - pyyaml>=6
  - safetensors>=0.4
  - scikit-learn>=1.6
  - scipy>=1.14
  - threadpoolctl>=3.5
  - tqdm>=4.66
  - zarr>=3.1.2
