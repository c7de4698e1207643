"""The one training loop, for every optimizer, source and estimator."""

import math
import time
from dataclasses import replace
from typing import Any

from tqdm.auto import tqdm

from ...errors import TrainingError, TrainingInterrupted
from ...records.cascades import cascade_record
from ..checkpoint import Checkpoint
from ..description import agrees
from ..randomness import Use, generator_for
from ..result import Result
from ..step.batch import Batch
from ..step.dropout import Dropout
from .averaging import with_latest_averaged
from .divergence import DivergenceWatch
from .recorder import Recorder, describe_constellations
from .recovery import recovered, require_progress, with_fallback_noted
from .settings import RunSettings
from .validation import validation_scores


class Run(RunSettings):
    """A run's settings, and the way to carry it out."""

    def execute(self, result: Result) -> Result:
        """Train on from `result`, or from the checkpoint if there is one."""
        cascade, source = result.latest, self.source
        spare_bytes = self.optimizer.spare_memory(cascade, source.batch_rows, source.batch_slope_rows)
        if self.processes.size > 1:
            self._require_agreement(result)
        recorder = None if self.checkpoint is None else self._recorder(self.checkpoint, result)
        with cascade.backend.scope(own_threads=True):
            # Steps that check themselves on one fixed batch can hand their work on, and can't diverge.
            batch_is_held = self.optimizer.checks_its_steps and not self.dropout and source.hold()
            # A run that may be resumed always caches, so that a longer budget doesn't change its rounding.
            if recorder or self.most_steps > source.steps:
                if not batch_is_held:
                    spare_bytes = source.cache(spare_bytes)
                if self.validation:
                    self.validation.cache(spare_bytes)
            loop = _Loop(self, result, recorder, batch_is_held)
        return loop.finish()

    def _require_agreement(self, start: Result) -> None:
        own = [self.description(start), describe_constellations(cascade_record(start.latest))]
        if not all(agrees(own, other) for other in self.processes.gather(own)):
            raise ValueError("The processes differ in their starting cascade or settings: give all the same ones.")

    def _recorder(self, checkpoint: Checkpoint, start: Result) -> Recorder:
        validation = None if self.validation is None else self.validation.fingerprint()
        data = self.processes.gather({"training": self.source.fingerprint(), "validation": validation})
        settings = self.description(start) | {"data": data}
        return Recorder(checkpoint, start, settings, self.optimizer.schedule, self.processes)


class _Loop:
    """One execution of a run.

    Attributes:
        result: The run so far. It is replaced in one assignment, so that Ctrl-C always finds a whole step.
    """

    def __init__(self, run: Run, start: Result, recorder: Recorder | None, batch_is_held: bool) -> None:
        self.run = run
        self.result = self._start = start
        self._recorder, self._batch_is_held = recorder, batch_is_held
        self._backend = start.latest.backend
        self._dropout = Dropout(start.latest, run.dropout, run.seed) if run.dropout else None
        self._watch = DivergenceWatch(start.latest, run.optimizer.loss, run.source)

    def finish(self) -> Result:
        """Train to the end, from the checkpoint if there is one."""
        if self._recorder:
            self.result = self._recorder.restore()
        self.run.source.resume(self.result.steps)
        self._origin = time.perf_counter() - self.result.seconds
        failures: tuple[type[Exception], ...] = (TrainingError, *self._backend.memory_errors)
        try:
            with self._progress_bar() as bar:
                reason = self._run_epochs(bar)
            return self._concluded(reason)
        except KeyboardInterrupt:
            if self._recorder:
                self._recorder.save(self.result)
            raise TrainingInterrupted(replace(self.result, stopped="interrupted")) from None
        except failures as error:
            error.cascade = self._watch.last_good  # type: ignore[attr-defined]
            raise

    def _progress_bar(self) -> tqdm:
        run = self.run
        if run.processes.rank > 0:
            hidden = True
        elif run.progress is None:
            hidden = None  # tqdm then shows it only on a terminal
        else:
            hidden = not run.progress
        total = None if run.most_steps == math.inf else run.most_steps
        return tqdm(total=total, initial=self.result.steps, unit="step", disable=hidden)

    def _run_epochs(self, bar: tqdm) -> str:
        """Returns why the run ended."""
        while True:
            reason = self.result.stopped or self._spent_budget()
            if reason is None:
                reason = self._take_steps(bar)
            if reason is not None:
                return reason
            self.result = self._end_epoch(self.result)
            if not bar.disable:
                scores = self.result.history[-1]
                bar.set_postfix({name: score for name, score in scores.items() if name not in ("step", "seconds")})

    def _concluded(self, reason: str) -> Result:
        result = self.result
        # Saved before a part of an epoch is closed, so that a larger budget can carry on with it.
        if self._recorder:
            self._recorder.save(result)
        if result.position > 0:
            result = self._end_epoch(result)
        self._watch.conclude(result.cascade)
        require_progress(self._start, result, self._watch)
        return replace(result, stopped=reason)

    def _spent_budget(self) -> str | None:
        run, result = self.run, self.result
        if len(result.history) >= run.epochs:
            return "epochs"
        if result.steps >= run.steps:
            return "steps"
        if run.seconds < math.inf and any(run.processes.counts(result.seconds >= run.seconds)):
            return "seconds"
        return None

    def _take_steps(self, bar: tqdm) -> str | None:
        """Finish the epoch, or return the reason why not."""
        run, source = self.run, self.run.source
        epochs_first_step = self.result.state.step - self.result.position
        generator = generator_for(Use.ROW_ORDER, run.seed, epochs_first_step, run.processes.rank)
        with self._backend.scope(own_threads=True):
            for batch in source.epoch(generator, self.result.position):
                self.result = self._step(self.result, batch)
                bar.update()
                if self._recorder:
                    self._recorder.save_if_due(self.result)
                reason = self._spent_budget() if self.result.position < source.steps else None
                if reason is not None:
                    return reason
        return "data" if source.exhausted else None

    def _step(self, result: Result, batch: Batch) -> Result:
        run = self.run
        counters: dict[str, Any] = {"steps": result.steps + 1, "position": result.position + 1}
        try:
            used = batch
            if self._dropout:
                used = self._dropout.apply(batch, result.state.generator(Use.DROPOUT))
            latest, report = run.optimizer.advance(result.latest, used, result.state)
            if self._batch_is_held:
                self._watch.accept(latest)
            else:
                self._watch.observe(result.latest, batch, report.loss, eager=run.recover)
        except TrainingError as error:
            if not run.recover:
                raise
            result = replace(result, state=result.state.next(), seconds=self._seconds(), **counters)
            return recovered(result, self._watch, error)

        if run.recover:
            result = with_fallback_noted(result, report.loss)
        n_rows = sum(run.processes.counts(batch.n_rows))
        result = replace(
            result,
            latest=latest,
            state=report.state,
            seconds=self._seconds(),
            loss_sum=result.loss_sum + n_rows * report.loss,
            rows_seen=result.rows_seen + n_rows,
            idle_steps=result.idle_steps + 1 if latest is result.latest else 0,
            average=result.average if run.average else None,
            **counters,
        )
        return with_latest_averaged(result) if run.average else result

    def _end_epoch(self, result: Result) -> Result:
        run = self.run
        if run.recover:
            try:
                self._watch.conclude(result.current)
            except TrainingError as error:
                result = recovered(result, self._watch, error)
        history = [*result.history, self._record(result)]
        result = replace(result, history=history, seconds=history[-1]["seconds"], position=0, loss_sum=0.0, rows_seen=0)

        if result.idle_steps >= run.source.steps and not run.source.drifts:
            result = replace(result, stopped="converged")
        if run.early_stopping:
            result = run.early_stopping.review(result)
        wishes_to_stop = [callback(result) for callback in run.callbacks]
        if any(run.processes.counts(any(wishes_to_stop))):
            result = replace(result, stopped="callback")
        return result

    def _record(self, result: Result) -> dict[str, float]:
        """The history's entry for the epoch that has just ended."""
        run = self.run
        loss = result.loss_sum / result.rows_seen if result.rows_seen else math.nan
        scores = {}
        if run.validation:
            scores = validation_scores(result.current, run.validation, run.optimizer.loss, run.metrics)
        epoch = len(result.history) + 1
        return {"epoch": epoch, "step": result.steps, "seconds": self._seconds(), "loss": loss, **scores}

    def _seconds(self) -> float:
        return time.perf_counter() - self._origin
