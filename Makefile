PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test docs calibrate bench

demo: $(READY)
	$(BIN)/credibly fit kidiq --seed 1 "kid_score ~ mom_hs" "kid_score ~ mom_hs + mom_iq" \
		"kid_score ~ mom_hs * mom_iq" --report report.html
	@echo; echo "The same, with plots: report.html"

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/mkdocs build --strict
	$(BIN)/pytest -q -n 2

docs: $(READY)
	$(BIN)/python scripts/run_docs.py
	$(BIN)/mkdocs build --strict
	@echo; echo "The manual: site/index.html"

calibrate: $(READY)
	$(BIN)/python -m calibration $(ONLY) $(DATA_SETS)

bench: $(READY)
	$(BIN)/python -m benchmarks $(ONLY)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
