BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install demo test test-slow lint benchmarks

install: .venv/.installed

# uv only reads the lock file. pip does the installing, so its index settings apply.
.venv/.installed: pyproject.toml uv.lock
	python=$$(sh scripts/find-python.sh) && "$$python" -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv export --quiet --frozen --all-groups --no-hashes --output-file .venv/locked.txt
	$(BIN)/python -m pip install --no-deps --progress-bar off --requirement .venv/locked.txt
	touch $@

# PyTorch is large and only its own tests and benchmarks need it. The tests skip without it.
.venv/.torch: .venv/.installed
	$(BIN)/python -m pip install --quiet torch==2.13.0
	touch $@

# One benchmark compares with MLflow, whose own environment keeps it from changing locked versions.
.venv/.mlflow: .venv/.installed
	$(BIN)/python -m venv .venv/mlflow
	.venv/mlflow/bin/python -m pip install --quiet mlflow==3.19.0
	touch $@

demo: install
	$(BIN)/stepsmith demo

test: install
	$(PYTEST) -m "not slow"

test-slow: install
	$(PYTEST) -m slow

# Every script at a tiny size, to show that it still runs. It needs Postgres and Redis.
benchmarks: install .venv/.torch .venv/.mlflow
	$(BIN)/python -m benchmarks

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
