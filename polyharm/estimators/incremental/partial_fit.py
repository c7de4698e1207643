"""A call of `partial_fit`.

Each batch is predicted before it is learned, and those predictions calibrate the model. While the rows are few they are
kept, and each time that their number doubles the model is scaled and trained on them anew.
"""

from dataclasses import replace

import numpy as np

from ...data.dataset import Dataset
from ...data.hashes import HASH_RANGE
from ...data.seen import Seen
from ...features.fit_scaling import real_ranges, robust_columns
from ...learners.cascade.member import Member
from ...learners.cascade.trained import Trained, until_ctrl_c
from ...learners.task import Task
from ...predictor.predictor import Predictor
from ...terms.term import Term, summed
from ...uncertainty.fit import spread_of_targets
from ..calibrate import calibrated_on_stream
from ..fit import Fit, FitInterrupted, Progress
from ..stream import Forecasts, Reservoir, Stream
from .resume import continued_history, fixed_terms, prepared, train_on

# The scaling is settled once it has come from this many rows, or from fewer that hold this many numbers.
_ROWS_TO_SETTLE, _NUMBERS_TO_SETTLE = 500, 2**18
_REPLAYS = 3
# This share of a first batch is predicted by a model of the rest, before it is learned too.
_FORECAST_SHARE = 0.2
_FORECAST_NUMBERS, _FEWEST_FORECASTS, _MOST_FORECASTS = 2**14, 500, 4000
# A calibration from `fit` stays until this many forecasts can replace it, and any until this share of them is new.
_FORECASTS_TO_REPLACE, _STALE_SHARE = 200, 0.05


def fit_one_pass(task: Task, earlier: Fit | None) -> Fit:
    """The model after one pass over the task's rows."""
    progress = Progress.at_start(task.config.seed, labelled=False)
    if earlier:
        earlier, progress = prepared(earlier, task)
    fixed = fixed_terms(earlier) if earlier else ()
    stream, is_new = _noted(task, progress.stream or _new_stream(task, progress))
    if earlier and progress.trains_last_term and not _has_outgrown_its_scaling(stream):
        forecasts = _forecasts(task.data.subset(is_new), earlier.predictor.terms, _most_forecasts(task))
        most = min(_most_forecasts(task), max(len(forecasts), stream.n_rows // 2, 1))  # early errors are outdated
        stream = replace(stream, forecasts=stream.forecasts.extended(forecasts, most))
        earlier = _with_columns_that_began_to_vary(earlier, task.data)
        trained = until_ctrl_c(train_on, Member(task, task.data, None, fixed, incremental=True), earlier)
        predictor = replace(earlier.predictor, terms=(*fixed, trained.term))
    else:
        task, trained, stream = _started_anew(task, fixed, stream, is_new, progress.seen.count if progress.seen else 0)
        predictor = _first_predictor(task, trained, earlier if fixed else None)

    n_forecasts, has_had_fit = len(stream.forecasts), progress.fits > 0
    is_stale = stream.n_rows - stream.calibrated_at >= max(1, _STALE_SHARE * n_forecasts)
    if is_stale and n_forecasts >= (_FORECASTS_TO_REPLACE if has_had_fit else 2):
        predictor = calibrated_on_stream(predictor, task, stream)
        stream = replace(stream, calibrated_at=stream.n_rows)

    result, seen = trained.result, progress.seen and progress.seen.including(task.data, task.keys)
    latest = result.latest if task.config.average else None
    progress = replace(
        progress.after(result.state.step, seen, task.config.shape_of_cascade()), latest=latest, stream=stream
    )
    fit = Fit(predictor, trained.reported_settings(), continued_history(earlier, result.history), progress)
    if trained.interrupted:
        raise FitInterrupted(result, fit)
    return fit


def _new_stream(task: Task, progress: Progress) -> Stream:
    """A stream that begins with the task's rows. A cascade that has been trained keeps its scaling."""
    seen = progress.seen if progress.seen and not progress.seen.labelled else Seen.nothing(labelled=False)
    extremes = np.outer([np.inf, -np.inf], np.ones(task.data.X.shape[1]))
    stream = Stream(Forecasts.none(task.n_outputs), seen, False, extremes)
    if progress.trains_last_term or _settles(task, len(task.data)):
        return stream
    return replace(stream, reservoir=_as_reservoir(task.data.subset(np.arange(0))))


def _noted(task: Task, stream: Stream) -> tuple[Stream, np.ndarray]:
    """The stream after these rows, and a mask of those that it has not had before."""
    data, keys = task.data, task.keys
    is_checked = keys.own < stream.seen.limit
    is_known = is_checked & ~stream.seen.unseen(data, keys)
    repeats = bool(2 * is_known.sum() > is_checked.sum()) if is_checked.any() else stream.repeats
    is_new = np.where(is_checked, ~is_known, not repeats)

    least, greatest = data.extremes()
    extremes = np.stack([np.minimum(stream.extremes[0], least), np.maximum(stream.extremes[1], greatest)])
    reservoir = stream.reservoir
    if reservoir is not None:
        kept = is_new if reservoir.X.shape[0] else np.ones(len(data), dtype=bool)
        pairs = zip(reservoir, _as_reservoir(data.subset(kept)), strict=True)
        reservoir = Reservoir(*(data.backend.xp.concat(pair) for pair in pairs))
    seen, n_rows = stream.seen.including(data, keys) or stream.seen, stream.n_rows + int(is_new.sum())
    return replace(stream, seen=seen, repeats=repeats, extremes=extremes, n_rows=n_rows, reservoir=reservoir), is_new


def _as_reservoir(data: Dataset) -> Reservoir:
    return Reservoir(data.take(data.X), data.take(data.y), data.host_weights()).converted(data.backend.asarray)


def _settles(task: Task, n_rows: int) -> bool:
    return n_rows >= min(_ROWS_TO_SETTLE, max(100, _NUMBERS_TO_SETTLE // task.data.X.shape[1]))


def _has_outgrown_its_scaling(stream: Stream) -> bool:
    return stream.reservoir is not None and stream.reservoir.X.shape[0] >= 2 * stream.scaled_at


def _with_columns_that_began_to_vary(fit: Fit, data: Dataset) -> Fit:
    """The fit, with a scale for each column that was constant until these rows, as a year is in a sorted file.

    Its scaled value on all the earlier rows stays 0, so the cascade keeps what it has learned.
    """
    *others, term = fit.predictor.terms
    scaling = term.scaling
    was_constant = scaling.rate == 0
    if not was_constant.any():
        return fit
    least, greatest = data.extremes()
    least, greatest = np.minimum(least, scaling.centre), np.maximum(greatest, scaling.centre)
    new = robust_columns(scaling.centre[None, :], real_ranges(least, greatest, next(data.pieces(data.X))))
    rate, gain = np.where(was_constant, new.rate, scaling.rate), np.where(was_constant, new.gain, scaling.gain)
    term = replace(term, scaling=replace(scaling, rate=rate, gain=gain))
    return replace(fit, predictor=replace(fit.predictor, terms=(*others, term)))


def _started_anew(
    task: Task, fixed: tuple[Term, ...], stream: Stream, is_new: np.ndarray, n_earlier_rows: int
) -> tuple[Task, Trained, Stream]:
    """A new cascade on all the rows that are at hand, with the targets' new scale and new forecasts."""
    data, passes = task.data, 1
    if stream.reservoir is not None and stream.scaled_at:
        X, y, weights = stream.reservoir
        data, passes = replace(data, X=X, y=y, weights=weights, rows=None), _REPLAYS
        targets = task.targets if fixed else task.targets.rescaled(data)
        task, data = replace(task, targets=targets), targets.encoded(data)
        is_forecast = np.random.default_rng(task.config.seed).random(len(data)) < _FORECAST_SHARE
        is_forecast &= not fixed  # it is not known which of these rows the fixed terms have learned
    else:
        is_forecast = is_new & (task.keys.group < _FORECAST_SHARE * HASH_RANGE)
    if is_forecast.all():
        is_forecast[:] = False

    # The scaling comes from every row, since it doesn't use the targets.
    start = Member(task, data, None, fixed, incremental=True).first_guess()
    if fixed:  # a few rows, which are mostly noise, must not outweigh the many that the fixed terms have learned
        start = start._replace(ratio=start.ratio * max(1, n_earlier_rows / len(data)) ** 0.7)
    task = task.with_loss(start.loss)
    data = task.targets.encoded(data)
    member = Member(task, data.subset(~is_forecast), None, fixed, incremental=True)
    trained = until_ctrl_c(member.final, start)
    for _ in range(passes - 1):
        trained = trained if trained.interrupted else until_ctrl_c(member.again, trained, start.ratio)
    forecasts = _forecasts(data.subset(is_forecast), (*fixed, trained.term), _most_forecasts(task))
    if is_forecast.any() and not trained.interrupted:
        trained = until_ctrl_c(replace(member, training=data.subset(is_forecast)).again, trained, start.ratio)
    reservoir = None if _settles(task, len(data)) else stream.reservoir
    return (
        task,
        trained,
        replace(stream, forecasts=forecasts, scaled_at=len(data), calibrated_at=0, reservoir=reservoir),
    )


def _first_predictor(task: Task, trained: Trained, fixed: Fit | None) -> Predictor:
    if fixed:
        return replace(fixed.predictor, terms=(*fixed_terms(fixed), trained.term))
    targets = task.targets
    deviation = spread_of_targets(task.n_outputs) if targets.classes is None else None
    return Predictor(task.columns, (trained.term,), targets.output_map, deviation, targets.classes)


def _most_forecasts(task: Task) -> int:
    return int(np.clip(_FORECAST_NUMBERS // task.n_outputs, _FEWEST_FORECASTS, _MOST_FORECASTS))


def _forecasts(data: Dataset, terms: tuple[Term, ...], most: int) -> Forecasts:
    if not len(data):
        return Forecasts.none(terms[0].n_outputs)
    data = data.subset(data.sample_positions(most, np.random.default_rng(0)))
    X, y = data.gathered()
    sums, targets = (data.backend.to_host(array) for array in (summed(terms, X, terms[-1].dtype), data.encode(y)))
    return Forecasts(sums.astype(np.float64), targets.astype(np.float64), data.host_weights())
