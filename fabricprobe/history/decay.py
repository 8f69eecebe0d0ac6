"""Readings against their baselines. A baseline stops learning early, so decay cannot move it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fabricprobe.history.tracks import COLUMN, Flags, Floats, Tracks
from fabricprobe.inventory.sections.history import History
from fabricprobe.model.record import Metric

MAD_TO_SIGMA = 1.4826 / 2**0.5  # of the difference between two readings
SILENT = 0.1  # of quiet_ber; lower rates come from a few errors, and would pass for much noise
FEWEST_STEPS = 6  # to tell noise from


@dataclass(frozen=True)
class Scale:
    """Turns a reading into a score that is worse when lower, and on which decay is a line."""

    score: Callable[[Floats], Floats]
    value: Callable[[Floats], Floats]
    margin: float
    in_a_row: int
    best: float = np.inf  # no baseline counts as better than this score


@dataclass(frozen=True)
class Level:
    """One metric at every end, in the metric's own unit."""

    baseline: Floats  # the one that gave the limit
    limit: Floats
    flagged: Flags
    within: Flags  # this run's reading may be learned from


def scales(limits: History) -> dict[Metric, Scale]:
    rate = Scale(np.log, np.exp, -float(np.log(limits.share_of_baseline)), limits.in_a_row)
    light = Scale(np.positive, np.positive, limits.light_fall_db, limits.light_in_a_row)
    ber = Scale(
        lambda ber: -np.log10(np.maximum(ber, limits.quiet_ber * SILENT)),
        lambda score: 10**-score,
        float(np.log10(limits.ber_rise)),
        limits.in_a_row,
        -float(np.log10(limits.quiet_ber)),
    )
    return {
        "send_gbps": rate,
        "receive_gbps": rate,
        "rx_dbm": light,
        "tx_dbm": light,
        "raw_ber": ber,
    }


def judge(
    tracks: Tracks, metric: Metric, pinned: Floats, of_class: Floats, limits: History
) -> Level:
    scale, track = scales(limits)[metric], tracks.table[:, COLUMN[metric]]
    scores = scale.score(tracks.series(metric)[1])
    now = scores[:, -1]
    noise = limits.noise_widths * _noise(scores)
    margin = np.fmax(scale.margin, noise)
    # A link that has never been healthy has no baseline, and is held to its oldest reading.
    oldest = scores[np.arange(len(scores)), np.isnan(scores).argmin(axis=1)]
    learned = scale.score(np.where(track["learned"] > 0, track["baseline"], np.nan))
    own = scale.score(pinned)
    for fallback in (learned, oldest):
        own = np.where(np.isnan(own), fallback, own)
    own = np.minimum(own, scale.best)
    kin, kin_margin = scale.score(of_class), np.fmax(-np.log(limits.share_of_class), noise)
    by_class = np.isnan(pinned) & (kin - kin_margin > own - margin)
    baseline = np.where(by_class, kin, own)
    margin = np.where(by_class, kin_margin, margin)
    limit = baseline - margin
    past = (scores[:, -scale.in_a_row :] < limit[:, None]).all(axis=1)
    # Once flagged it must come half the way back, or it would be news every other night.
    lingers = (track["flagged"] > 0) & (now < baseline - margin / 2)
    # What is already on its way down is not learned, even in the first days.
    sinking = now < np.minimum(learned, scale.best) - np.fmax(scale.margin / 2, noise)
    within = ~sinking & ((now >= limit) | (np.isnan(pinned) & ~by_class))
    return Level(scale.value(baseline), scale.value(limit), past | lingers, within)


def learn(
    tracks: Tracks, metric: Metric, level: Level, due: Flags, healthy: Flags, limits: History
) -> None:
    scale, column = scales(limits)[metric], COLUMN[metric]
    track, due = tracks.table[:, column], due[:, column]
    track["flagged"][due] = level.flagged[due]
    fit = due & healthy & level.within & ~level.flagged
    fit &= track["learned"] < limits.learn_readings
    count, now = track["learned"][fit].astype(float), tracks.now[fit, column]
    mean = scale.score(np.where(count > 0, track["baseline"][fit], now))
    track["baseline"][fit] = scale.value((mean * count + scale.score(now)) / (count + 1))
    track["learned"][fit] += 1


def _noise(scores: Floats) -> Floats:
    """From the steps between readings, so that a steady fall is not taken for noise.

    A part's few steps can be quiet by chance, so the noise of all parts together is the least.
    """
    steps = np.diff(scores, axis=1)
    return np.asarray(MAD_TO_SIGMA * np.fmax(_spread(steps), _spread(steps[None, :, -1])))


def _spread(rows: Floats) -> Floats:
    enough, spread = (~np.isnan(rows)).sum(axis=1) >= FEWEST_STEPS, np.full(len(rows), np.nan)
    rows = rows[enough]
    spread[enough] = _median(np.abs(rows - _median(rows)[:, None]))
    return spread


def _median(rows: Floats) -> Floats:
    """Of each row, without its NaNs; many times quicker than numpy's own."""
    count = (~np.isnan(rows)).sum(axis=1)
    ordered, lines = np.sort(rows, axis=1), np.arange(len(rows))
    return np.asarray((ordered[lines, (count - 1) // 2] + ordered[lines, count // 2]) / 2)


def slope_per_s(times: Floats, values: Floats) -> float:
    """The median slope over all pairs of readings, which one odd reading does not move."""
    first, second = np.triu_indices(len(times), 1)
    spans = times[second] - times[first]
    apart = spans > 0
    slopes = (values[second] - values[first])[apart] / spans[apart]
    return float(np.median(slopes)) if len(slopes) else 0.0
