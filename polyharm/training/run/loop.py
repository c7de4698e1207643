"""The one training loop, for every optimizer, source and estimator."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from tqdm.auto import tqdm

from ...backends import Array
from ...errors import TrainingError, TrainingInterrupted
from ...model import Cascade
from ..callbacks import Callback, EarlyStopping, Metric
from ..checkpoint import Checkpoint, Recorder, describe_start
from ..data.arrays import ArraySource
from ..data.source import Source
from ..optimizer import Optimizer
from ..processes import ALONE, Processes
from ..result import Result
from ..step.batch import Batch
from ..step.dropout import Dropout
from .divergence import DivergenceWatch

# Step n enters the average with weight about n^8, so the average spans the last ninth of the run.
_AVERAGE_POWER = 8
# Going back after a bad step divides the steps' size by 4. Below this pace, the trouble is something else.
_SLOWEST_RECOVERY = 1e-6


@dataclass
class Run:
    """A run's settings, as `train` describes them, and the loop that carries it out."""

    optimizer: Optimizer
    source: Source
    validation: ArraySource | None = None
    epochs: float = math.inf
    steps: float = math.inf
    seconds: float = math.inf
    seed: int = 0
    average: bool = False
    dropout: float = 0.0
    recover: bool = False
    early_stopping: EarlyStopping | None = None
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    callbacks: Sequence[Callback] = ()
    checkpoint: Checkpoint | None = None
    processes: Processes = ALONE
    progress: bool | None = False

    def execute(self, result: Result) -> Result:
        """Train on from `result`, or from the checkpoint if there is one."""
        cascade = result.latest
        spare_bytes = self.optimizer.spare_memory(cascade, self.source.batch_rows)
        if self.processes.size > 1 and len(set(self.processes.gather(str(self._settings(result))))) > 1:
            raise ValueError("The processes differ in their starting cascade or settings: give all the same ones.")
        self._recorder = self.checkpoint and self._open_checkpoint(self.checkpoint, result)
        with cascade.backend.scope(own_threads=True):
            # A run that may be resumed always caches, so that a longer budget doesn't change its rounding.
            if self._recorder or min(self.epochs * self.source.steps, self.steps) > self.source.steps:
                spare_bytes = self.source.cache(spare_bytes)
                if self.validation:
                    self.validation.cache(spare_bytes)
            self._dropout = Dropout(cascade, self.dropout, self.seed) if self.dropout else None
            self._watch = DivergenceWatch(cascade, self.optimizer.loss, self.source)
        self._result = self._recorder.restore(result) if self._recorder else result
        self.source.resume(self._result.steps)
        try:
            self._loop()
        except KeyboardInterrupt:
            if self._recorder:
                self._recorder.save(self._result)
            raise TrainingInterrupted(replace(self._result, stopped="interrupted")) from None
        except (TrainingError, MemoryError) as error:
            error.cascade = self._watch.last_good  # type: ignore[union-attr]
            raise
        return self._result

    def _loop(self) -> None:
        total = min(self.epochs * self.source.steps, self.steps)
        hidden = True if self.processes.rank else None if self.progress is None else not self.progress
        self._origin = time.perf_counter() - self._result.seconds
        with tqdm(
            total=None if total == math.inf else total, initial=self._result.steps, unit="step", disable=hidden
        ) as bar:
            while not (reason := self._result.stopped or self._spent_budget() or self._take_steps(bar)):
                self._result = self._end_epoch(self._result)
                bar.set_postfix({k: v for k, v in self._result.history[-1].items() if k not in ("step", "seconds")})
        # Saved before a part of an epoch is closed, so that a larger budget can carry on with it.
        if self._recorder:
            self._recorder.save(self._result)
        result = self._end_epoch(self._result) if self._result.position else self._result
        self._watch.conclude(result.cascade)
        self._result = replace(result, stopped=reason)

    def _spent_budget(self) -> str | None:
        if len(self._result.history) >= self.epochs:
            return "epochs"
        if self._result.steps >= self.steps:
            return "steps"
        if self.seconds < math.inf and any(self.processes.counts(self._result.seconds >= self.seconds)):
            return "seconds"
        return None

    def _take_steps(self, bar: tqdm) -> str | None:
        """Finish the epoch, or return the reason why not."""
        result = self._result
        generator = np.random.default_rng([self.seed, result.state.step - result.position, 0, self.processes.rank])
        with result.latest.backend.scope(own_threads=True):
            for batch in self.source.epoch(generator, result.position):
                # One assignment, so that Ctrl-C always finds a whole step.
                self._result = self._step(self._result, batch)
                bar.update()
                if self._recorder:
                    self._recorder.save_if_due(self._result)
                if self._result.position < self.source.steps and (reason := self._spent_budget()):
                    return reason
        return None if self._result.position >= self.source.steps else "data"

    def _step(self, result: Result, batch: Batch) -> Result:
        steps, rows = result.steps + 1, sum(self.processes.counts(batch.inputs.shape[0]))
        result = replace(result, steps=steps, position=result.position + 1)
        try:
            thinned = self._dropout.apply(batch, result.state.generator(3)) if self._dropout else batch
            latest, report = self.optimizer.advance(result.latest, thinned, result.state)
            self._watch.observe(result.latest, batch, report.loss, eager=self.recover)
        except TrainingError as error:
            return self._recovered(replace(result, state=result.state.next()), error)
        average = None
        if self.average:
            share = (_AVERAGE_POWER + 1) / (report.state.step + _AVERAGE_POWER)
            average = _blend(result.average or latest, latest, share)
        return replace(
            result,
            latest=latest,
            state=report.state,
            average=average,
            seconds=time.perf_counter() - self._origin,
            loss_sum=result.loss_sum + rows * report.loss,
            rows_seen=result.rows_seen + rows,
        )

    def _recovered(self, result: Result, error: TrainingError) -> Result:
        """Back at the best cascade, with smaller steps. Raises `error` if that is not wanted or hasn't helped."""
        if not self.recover or result.state.pace < _SLOWEST_RECOVERY:
            raise error
        state = replace(result.state, pace=result.state.pace / 4, moments=())
        return replace(result, latest=result.best or self._watch.start, average=None, state=state)

    def _end_epoch(self, result: Result) -> Result:
        if self.recover:
            try:
                self._watch.conclude(result.current)
            except TrainingError as error:
                result = self._recovered(result, error)
        loss = result.loss_sum / result.rows_seen if result.rows_seen else math.nan
        scores = self._validate(result.current, self.validation) if self.validation else {}
        seconds = time.perf_counter() - self._origin
        record = {"epoch": len(result.history) + 1, "step": result.steps, "seconds": seconds, "loss": loss} | scores
        result = replace(
            result, history=[*result.history, record], seconds=seconds, position=0, loss_sum=0.0, rows_seen=0
        )
        if self.early_stopping:
            result = self.early_stopping.review(result)
        wishes = [callback(result) for callback in self.callbacks]
        if any(self.processes.counts(any(wishes))):
            return replace(result, stopped="callback")
        return result

    def _validate(self, cascade: Cascade, validation: ArraySource) -> dict[str, float]:
        backend = cascade.backend
        with backend.scope(own_threads=True):
            rows = validation.outputs(cascade)
            terms = self.optimizer.loss.evaluate(backend.xp, rows.inputs, rows.targets)
            scores = {"validation_loss": rows.mean(backend, terms.value)}
            for name, metric in self.metrics.items():
                pairs = self.processes.gather((float(metric(rows.inputs, rows.targets)), validation.n_rows))
                values, counts = zip(*pairs, strict=True)
                scores[f"validation_{name}"] = (
                    values[0] if len(pairs) == 1 else float(np.average(values, weights=counts))
                )
        return scores

    def _settings(self, start: Result) -> dict[str, object]:
        """What processes must share, and a resumed run must repeat."""
        rules = [self.seed, self.average, self.dropout, self.recover, repr(self.early_stopping)]
        return describe_start(start, self.optimizer) | {"training settings": rules}

    def _open_checkpoint(self, checkpoint: Checkpoint, start: Result) -> Recorder:
        data = self.processes.gather([self.source.fingerprint(), self.validation and self.validation.fingerprint()])
        return Recorder(checkpoint, self._settings(start) | {"data or batches": data}, self.processes)


def _blend(average: Cascade, latest: Cascade, share: float) -> Cascade:
    def blended(old: Array, new: Array) -> Array:
        change = new - old
        change *= share
        change += old
        return change

    return latest.with_weights(
        blended(a.weights, b.weights) for a, b in zip(average.packages, latest.packages, strict=True)
    )
