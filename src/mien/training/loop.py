"""The one training loop: time, logs, previews, checkpoints and interruption, for every recipe."""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.tensorboard import SummaryWriter

from mien.core.files import whole_file, write_whole
from mien.core.settings import Progress, no_progress
from mien.core.system import handle_stop_signals
from mien.errors import FileError
from mien.evaluation.report import render_report
from mien.model_files.run_state import RunState
from mien.training import distributed
from mien.training.cards import credit_origin
from mien.training.checkpoint import LARGEST_WEIGHT, load_checkpoint, measure_weights, save_checkpoint
from mien.training.export import export_onnx
from mien.training.recipe import Recipe
from mien.training.settings import TrainSettings

log = logging.getLogger(__name__)

SEED = 0
MOST_SETBACKS = 3
LOGS_PER_RUN = 12
LONGEST_UNSAVED_SECONDS = 120.0
MOST_GROWTH = 50  # of the largest weight or of the loss, between two checkpoints; more is divergence


class Run:
    """Every process of a distributed run runs this, and only the first writes."""

    def __init__(self, recipe: Recipe, state: RunState, settings: TrainSettings, command: str) -> None:
        self.recipe, self.state, self.settings, self.command = recipe, state, settings, command
        self.folder, self.leads = settings.folder, distributed.get_rank() == 0
        self.scores: dict[str, float] = {}
        self.setbacks, self.largest_weight = 0, 0.0

    def train(self, progress: Progress) -> list[Path]:
        """Train until the time is up and return the model files. If stopped, save them and raise KeyboardInterrupt."""
        if self.state.step:
            self.state = replace(load_checkpoint(self.folder, self.recipe), content_digest=self.state.content_digest)
        distributed.broadcast_weights(self.recipe.net)
        self.largest_weight, stop = measure_weights(self.recipe.net), threading.Event()
        # A flag, so that no signal lands in the middle of a step or a save.
        with handle_stop_signals(lambda *_: stop.set()), ExitStack() as stack:
            board = None
            if self.leads:
                board = stack.enter_context(SummaryWriter(self.folder / "logs", purge_step=self.state.step + 1))
                if not self.state.step:
                    self.write_preview(board)
            for losses in self.take_steps(stop, progress if self.leads else no_progress):
                sound = self.check(losses) and (board is None or self.record(losses, board))
                if distributed.reduce_max(not sound)[0]:
                    self.go_back()
            written = self.export() if self.leads else []
        if stop.is_set():
            raise KeyboardInterrupt(f"saved in {self.folder}; the same command resumes")
        return written

    def take_steps(self, stop: threading.Event, progress: Progress) -> Iterator[dict[str, float]]:
        """Take steps, pausing now and then, and at the end, to yield the mean losses since the last pause."""
        state, budget = self.state, self.settings.minutes * 60
        # An unfinished run gets what was left of its time; a finished one gets a new schedule.
        first = state.progress if state.progress < 1 else 0.0
        began = logged = time.monotonic()
        span = max(self.settings.started + budget - self.recipe.closing_seconds - began, 1e-3) * (1 - first)
        earlier_steps, logged_progress = state.step, first
        rng = np.random.default_rng([SEED, state.step, distributed.get_rank()])
        torch.manual_seed(rng.integers(2**32))
        losses: dict[str, list[torch.Tensor]] = defaultdict(list)
        state.progress, earlier_seconds, finished = first, state.seconds, False
        while not finished:
            for name, value in self.recipe.step(rng, state.progress).items():
                losses[name].append(value.detach())
            now = time.monotonic()
            state.step += 1
            state.seconds = earlier_seconds + now - began
            advance = max((1 - first) * (now - began) / span, (state.step - earlier_steps) / self.recipe.total_steps)
            progress("Training", own_progress := min(first + advance, 1.0), 1.0)
            state.progress, unsaved, stopping = distributed.reduce_max(own_progress, now - logged, stop.is_set())
            finished = state.progress == 1 or bool(stopping)
            if finished or state.progress - logged_progress > 1 / LOGS_PER_RUN or unsaved > LONGEST_UNSAVED_SECONDS:
                # A step whose loss was not a number changed nothing, and is left out.
                stacks = {name: torch.stack(values).float() for name, values in losses.items()}
                yield {name: each[each.isfinite()].mean().item() for name, each in stacks.items()}
                losses.clear()
                logged, logged_progress = now, state.progress

    def check(self, losses: dict[str, float]) -> bool:
        """Whether the weights and the losses are numbers, and of the order that they were."""
        most_weight = min(MOST_GROWTH * max(self.largest_weight, 1), LARGEST_WEIGHT)
        earlier = [sum(abs(row.get(name, 0)) for name in losses) for row in self.state.history]
        most_loss = MOST_GROWTH * max(1, *earlier) if earlier else math.inf
        return measure_weights(self.recipe.net) < most_weight and sum(map(abs, losses.values())) < most_loss

    def go_back(self) -> None:
        self.setbacks += 1
        if self.setbacks > MOST_SETBACKS:
            raise FileError(self.folder, "training diverged again and again. Its last good checkpoint is kept")
        saved = load_checkpoint(self.folder, self.recipe)
        log.warning("%s: training diverged; going on, more slowly, from the last checkpoint", self.folder)
        self.recipe.optimiser.slow_down()
        self.scores = {name: saved.history[-1][name] for name in self.scores}

    @contextmanager
    def eval_mode(self) -> Iterator[None]:
        self.recipe.net.eval()
        with torch.no_grad():
            yield
        self.recipe.net.train()

    def write_preview(self, board: SummaryWriter) -> None:
        with self.eval_mode():
            picture = self.recipe.preview()
        with whole_file(self.folder / "previews" / f"{self.state.step:08d}.jpg", overwrite=True) as draft:
            Image.fromarray(picture).save(draft, "JPEG", quality=90)
        board.add_image("preview", picture[::2, ::2], self.state.step, dataformats="HWC")

    def record(self, losses: dict[str, float], board: SummaryWriter) -> bool:
        """Score, show and save, unless the scores are not numbers."""
        with self.eval_mode():
            self.scores = self.recipe.validate()
        figures = losses | self.scores
        if not np.isfinite(list(self.scores.values())).all():
            return False
        for name, value in figures.items():
            board.add_scalar(name, value, self.state.step)
        self.state.history.append({"seconds": self.state.seconds, **figures})
        self.write_preview(board)
        save_checkpoint(self.folder, self.recipe, self.state)
        self.largest_weight = measure_weights(self.recipe.net)
        return True

    def export(self) -> list[Path]:
        training = {
            "command": self.command,
            "minutes": round(self.state.seconds / 60, 1),
            "threads": torch.get_num_threads(),
            "samples": self.state.step * self.recipe.batch_size * distributed.get_world_size(),
        }
        cards, inputs = {}, self.settings.files_read
        for name, export in self.recipe.export().items():
            scores = {title: round(value, 4) for title, value in (self.scores | export.card.scores).items()}
            cards[name] = credit_origin(replace(export.card, scores=scores, training=training), self.state.origin)
            write_whole(self.folder / name, export_onnx(replace(export, card=cards[name])), inputs, overwrite=True)
        advice = self.recipe.advise(self.state.history, self.state.step)
        with self.eval_mode():
            figures = self.recipe.draw_figures()
        page = render_report(self.folder, self.state, cards, self.recipe.preview_caption, figures, advice)
        write_whole(self.folder / "report.html", page.encode(errors="replace"), inputs, overwrite=True)
        for sentence in advice:
            log.info("%s", sentence)
        return [self.folder / name for name in cards]
