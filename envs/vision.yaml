# For the rules that run a network. conda picks a CUDA build of pytorch where it finds a driver; on a login node
# without one, set CONDA_OVERRIDE_CUDA (see docs/clusters.md).
channels:
  - conda-forge
dependencies:
  - python=3.12
  - dask-core>=2025.1
  - filelock>=3.13
  - h5py>=3.11
  - jinja2>=3.1
  - lazy-loader>=0.4
  - matplotlib-base>=3.9
  - numcodecs>=0.15
  - numpy>=2
  - open-clip-torch>=3.3
  - openpyxl>=3.1
  - pandas>=2.2.2
  - pillow>=11
  - pip
  - protobuf>=4.25
  - pyarrow>=16
  - platformdirs>=4
  - psutil>=5.9
  - pycocotools>=2.0.10
  - pydantic>=2.9
  - pytorch>=2.6
  - pyyaml>=6
  - safetensors>=0.4
  - scikit-learn>=1.6
  - scipy>=1.14
  - sentencepiece>=0.2
  - termcolor>=2
  - threadpoolctl>=3.5
  - timm>=1.0.20
  - torchmetrics>=1.4
  - torchvision>=0.21
  - tqdm>=4.66
  - zarr>=3.1.2
  # conda-forge's transformers is older, and gives Grounding DINO other scores.
  - pip:
      - transformers>=5.23,<6
      - openvino>=2025.1
