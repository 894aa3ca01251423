PYTHON ?= python3
TASKS := install demo demo-swap serve test lint smoke

.PHONY: $(TASKS) test-quick
.NOTPARALLEL:

$(TASKS):
	$(PYTHON) run.py $@

test-quick:
	$(PYTHON) run.py test --quick
