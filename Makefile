# Every target makes the environments that it needs, inside this folder.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV := .venv-uv/bin/uv

# Nothing here needs a cloud's metadata server or the Hub.
export NO_GCE_CHECK := true
export HF_HUB_OFFLINE := 1
export TF_CPP_MIN_LOG_LEVEL ?= 2
# Or every worker and test would compile what it imports again.
unexport PYTHONDONTWRITEBYTECODE

# Optional inputs of `test-interop` and `bench`: see docs/development.md.
export REFERENCE
export BRIDGE_RLDS
export REAL_DATA
# A Python of one version: that on the PATH, or else pyenv's.
find_python = $(shell python$(1) -c 'import sys; print(sys.executable)' 2>/dev/null \
	|| ls -d "$$(pyenv root 2>/dev/null)"/versions/$(1).*/bin/python 2>/dev/null | tail -n 1)
# lerobot 0.7.1 needs Python 3.12, which uv fetches if there is none. Without a 3.13, its test is skipped.
PYTHON_312 ?= $(or $(call find_python,3.12),3.12)
PYTHON_313 ?= $(call find_python,3.13)
export LEROBOT_3_PYTHON ?= .venv-lerobot-0.7.1/bin/python
export LEROBOT_2_PYTHON ?= .venv-lerobot-0.3.3/bin/python
export FORGE ?= .venv-forge/bin/forge

.PHONY: demo test test-extended test-slow test-interop bench lint

demo: $(VENV)/ready
	$(BIN)/robo-datasets build agilex dummy_data/agilex --data-dir demo/tfds --overwrite
	$(BIN)/robo-datasets build bridge dummy_data/bridge --data-dir demo/tfds --overwrite
	$(BIN)/robo-datasets build droid_video dummy_data/droid --data-dir demo/tfds --overwrite
	$(BIN)/python examples/load.py agilex_rdt demo/tfds
	$(BIN)/robo-datasets export tfrecord agilex_rdt demo/tfrecord --data-dir demo/tfds --overwrite
	$(BIN)/robo-datasets export lerobot bridge_numpy demo/lerobot --data-dir demo/tfds --overwrite
	$(BIN)/robo-datasets export video droid_video demo/video --data-dir demo/tfds --overwrite
	$(BIN)/python examples/own_format.py demo/own_format
	@printf '\n%s\n' 'Look in:'
	@printf '  %s\n' 'demo/tfds      the three datasets, for tfds.load(NAME, data_dir="demo/tfds")' \
		'demo/tfrecord  AgileX, one record a step' 'demo/lerobot   Bridge, as a LeRobot v3.0 dataset' \
		'demo/video     DROID, as MP4 files and index.json' 'demo/own_format  a made-up format, converted from Python'

test: $(VENV)/ready
	$(BIN)/pytest -q -n 2

test-extended: $(VENV)/ready
	$(BIN)/pytest -q -n 2 -m 'extended and not interop and not slow'

test-slow: $(VENV)/ready
	$(BIN)/pytest -q -n 2 -m slow

test-interop: $(VENV)/ready $(patsubst %/bin/python,%/ready,$(filter .venv-%,$(LEROBOT_3_PYTHON) $(LEROBOT_2_PYTHON)))
	UV=$(UV) PYTHON_313='$(PYTHON_313)' $(BIN)/pytest -q -n 2 -m interop -rs

bench: $(VENV)/ready $(patsubst %/bin/python,%/ready,$(filter .venv-%,$(LEROBOT_3_PYTHON))) \
	$(patsubst %/bin/forge,%/ready,$(filter .venv-%,$(FORGE)))
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(VENV)/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(UV):
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet uv

$(VENV)/ready: pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python "$$($(PYTHON) -c 'import sys; print(sys.executable)')" $(VENV)
	$(UV) pip install --quiet --python $(VENV) --editable '.[dev]'
	touch $@

.venv-lerobot-0.7.1/ready: | $(UV)
	$(UV) venv --quiet --allow-existing --python '$(PYTHON_312)' $(@D)
	$(UV) pip install --quiet --python $(@D) 'lerobot[dataset]==0.7.1'
	touch $@

# PyAV 19 breaks both this lerobot and its torchvision.
.venv-lerobot-0.3.3/ready: | $(UV)
	$(UV) venv --quiet --allow-existing --python .venv-uv/bin/python $(@D)
	$(UV) pip install --quiet --python $(@D) 'lerobot==0.3.3' 'av<19'
	touch $@

.venv-forge/ready: | $(UV)
	$(UV) venv --quiet --allow-existing --python .venv-uv/bin/python $(@D)
	$(UV) pip install --quiet --python $(@D) 'forge-robotics[hdf5,lerobot,rlds,rosbag,video,zarr]==0.2.0'
	touch $@
