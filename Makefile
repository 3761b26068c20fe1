BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install demo test test-slow test-all lint benchmarks

install: .venv/.installed

.venv/.created: pyproject.toml uv.lock
	python=$$(sh scripts/find-python.sh) && "$$python" -m venv .venv
	touch $@

# uv only reads the lock file. pip does the installing, so its index settings apply.
.venv/.installed: .venv/.created
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv export --quiet --frozen --all-groups --no-hashes --output-file .venv/locked.txt
	$(BIN)/python -m pip install --no-deps --progress-bar off --requirement .venv/locked.txt
	touch $@

# PyTorch is large and only its own tests and benchmarks need it. The tests skip without it.
# With it come the libraries whose recipes are tested, and the optimizers that are compared.
TORCH := torch==2.13.0 transformers==5.27.1 accelerate==1.16.0 peft==0.22.0 lightning==2.6.6 \
	pytorch-optimizer==4.1.2 schedulefree==1.4.1 prodigyopt==1.1.2

.venv/.torch: .venv/.installed Makefile
	grep == .venv/locked.txt > .venv/constraints.txt
	$(BIN)/python -m pip install --quiet --constraint .venv/constraints.txt $(TORCH)
	touch $@

# JAX has its own environment, since TensorFlow would import it, and start more slowly.
JAX := jax==0.10.2 keras==3.16.0 pydantic==2.14.4 scikit-learn==1.9.1 pillow==13.0.0 \
	safetensors==0.8.0 ruamel.yaml==0.19.1 platformdirs==4.16.0 pooch==1.9.0 psutil==7.2.2

.venv/.jax: .venv/.created Makefile
	$(BIN)/python -m venv .venv/jax
	.venv/jax/bin/python -m pip install --quiet $(JAX)
	.venv/jax/bin/python -m pip install --quiet --no-deps --editable .
	touch $@

# One benchmark compares with MLflow, whose own environment keeps it from changing locked versions.
.venv/.mlflow: .venv/.created
	$(BIN)/python -m venv .venv/mlflow
	.venv/mlflow/bin/python -m pip install --quiet mlflow==3.19.0
	touch $@

demo: install
	$(BIN)/stepsmith demo

test: install
	$(PYTEST) -m "not slow"

test-slow: install
	$(PYTEST) -m slow

test-all: install
	$(PYTEST)

# Every script at a tiny size, to show that it still runs. It needs Postgres and Redis.
benchmarks: install .venv/.torch .venv/.jax .venv/.mlflow
	$(BIN)/python -m benchmarks

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
