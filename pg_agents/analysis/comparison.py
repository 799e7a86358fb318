"""What `compare` returns: statistics over seeds, as a table, a CSV file and curves."""

import csv
import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from pg_agents.analysis.plots import add_to_legend, as_label, plot_learning_curves
from pg_agents.analysis.runs import Failure, RunResult
from pg_agents.extras import require
from pg_agents.files import replacing

RESAMPLES = 10_000
# Only what would act in Markdown, since the same text is read in terminals: not "a_b" or "[a]".
_MARKUP = re.compile(r"[\\|`*~$]|[<&](?=\S)|(?<=\])[(:\[]|(?<![^\W_])_")
_REACHED = "steps_to_threshold", "seconds_to_threshold"
_COSTS = "steps", "train_seconds", "setup_seconds"
_X_AXES = {"steps": "timesteps", "seconds": "seconds"}  # Each label's field of a run.


def interquartile_mean(values: np.ndarray) -> Any:
    """Along the last axis, the mean without the lowest and highest quarter, each rounded down."""
    count = values.shape[-1]
    return np.sort(values)[..., count // 4 : count - count // 4].mean(axis=-1)


def bootstrap_interval(values: np.ndarray) -> tuple[float, float]:
    """The 95% percentile interval of the interquartile mean. One value gives none."""
    if len(values) < 2:
        return math.nan, math.nan
    resamples = np.random.default_rng(0).choice(values, (RESAMPLES, len(values)))
    low, high = np.percentile(interquartile_mean(resamples), [2.5, 97.5])
    return float(low), float(high)


def figure(value: float) -> str:
    """A number for a table: four digits, or all those before the point."""
    if not math.isfinite(value):
        return "-"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table that lines up in a terminal too. Its cells stay text wherever it is shown."""
    cells = [[_as_text(cell) for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def _as_text(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return _MARKUP.sub(r"\\\g<0>", printable)


def html_table(rows: Sequence[Mapping[str, str]], notes: Iterable[str] = ()) -> str:
    """The keys are the header. Every cell and note stays text, whatever it holds."""
    header = _each("th", rows[0])
    body = "".join(f"<tr>{_each('td', row.values())}</tr>" for row in rows)
    table = f"<table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"
    below = f"<ul>{listed}</ul>" if (listed := _each("li", notes)) else ""
    # The classes keep a name between dollar signs from being set as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{table}{below}</div>'


def _each(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):  # A spreadsheet would run one that starts like a formula.
        return f"'{value}" if re.match(r"\s*[=+\-@]|[\t\r\n]", value) else value
    return value if math.isfinite(value) else ""


@dataclass(frozen=True, repr=False)
class Comparison:
    """The runs of several agents on one env. Printing it shows `table`.

    Attributes:
        runs: Those that finished, by agent and then by seed.
        threshold: A run has reached it when `window` training episodes in a row average it.
        reused: How many of `runs` were kept from an earlier call.
    """

    env_id: str
    total_timesteps: int
    names: list[str]
    seeds: list[int]
    runs: list[RunResult]
    failures: list[Failure]
    threshold: float | None
    window: int
    reused: int

    @property
    def final_returns(self) -> dict[str, np.ndarray]:
        """For each agent, each seed's mean return after training. NaN where the run failed."""
        found = {(run.name, run.seed): run.final_return for run in self.runs}
        return {
            name: np.array([found.get((name, seed), np.nan) for seed in self.seeds])
            for name in self.names
        }

    def _runs_of(self, name: str) -> list[RunResult]:
        return [run for run in self.runs if run.name == name]

    def _baselines(self) -> list[str]:
        untrained = {run.name for run in self.runs if not run.steps}
        return [name for name in self.names if name in untrained]

    def _figures(self, run: RunResult | None) -> dict[str, float]:
        """NaN for those that a baseline or a failed run lacks."""
        infos = [f"info/{key}" for one in self.runs[:1] for key in one.infos]
        keys = "final_return", *_REACHED, "steps_per_second", *_COSTS, *infos
        figures = {key: getattr(run, key, math.nan) for key in keys}
        figures.update(zip(infos, run.infos.values() if run else (), strict=False))
        if run and run.steps:
            figures["steps_per_second"] = run.steps / run.train_seconds
            if self.threshold is not None:
                figures.update(zip(_REACHED, run.reached(self.threshold, self.window), strict=True))
        return figures

    def summary(self) -> list[dict[str, Any]]:
        """A row for each agent. Apart from the final return, figures are medians over the seeds."""
        rows = []
        for name in self.names:
            runs = self._runs_of(name)
            figures = [*map(self._figures, runs)] or [self._figures(None)]
            columns = {key: np.array([one[key] for one in figures]) for key in figures[0]}
            finals = columns.pop("final_return")
            row = {"agent": name, "runs": len(runs), "failed": len(self.seeds) - len(runs)}
            row["final_return"] = float(interquartile_mean(finals))
            row["final_return_low"], row["final_return_high"] = bootstrap_interval(finals)
            row["reached"] = int(np.isfinite(columns["steps_to_threshold"]).sum())
            rows.append(row | {key: float(np.median(one)) for key, one in columns.items()})
        return rows

    def per_run(self) -> list[dict[str, Any]]:
        """A row for each run, the failed ones last."""
        outcomes: list[Any] = [(run, self._figures(run), "") for run in self.runs]
        outcomes += [(one, self._figures(None), one.error) for one in self.failures]
        return [
            {"agent": one.name, "seed": one.seed, **figures, "error": error}
            for one, figures, error in outcomes
        ]

    def table(self) -> str:
        """`summary` in Markdown, and below it what a reader needs to know."""
        rows = [self._cells(row) for row in self.summary()]
        table = markdown_table(list(rows[0]), [list(row.values()) for row in rows])
        return "\n".join([table, "", *(f"- {_as_text(note)}" for note in self._notes())])

    __repr__ = _repr_markdown_ = table

    def _repr_html_(self) -> str:
        return html_table([self._cells(row) for row in self.summary()], self._notes())

    def _cells(self, row: dict[str, Any]) -> dict[str, str]:
        low, high = row["final_return_low"], row["final_return_high"]
        cells = {
            "agent": row["agent"],
            "runs": f"{row['runs']}/{len(self.seeds)}",
            "final return": figure(row["final_return"]),
            "95% interval": "-" if math.isnan(low) else f"{figure(low)} to {figure(high)}",
        } | {key[5:]: figure(value) for key, value in row.items() if key.startswith("info/")}
        if self.threshold is not None:
            reached = "-" if row["steps"] == 0 else f"{row['reached']}/{row['runs']}"
            cells[f"reached {self.threshold:g}"] = reached
            cells["steps to it"] = figure(row["steps_to_threshold"])
            cells["seconds to it"] = figure(row["seconds_to_threshold"])
        cells["steps/s"] = figure(row["steps_per_second"])
        cells["set-up seconds"] = figure(round(row["setup_seconds"], 2))
        return cells

    def _notes(self) -> Iterable[str]:
        yield (
            f"{self.env_id}, {self.total_timesteps:,} steps. The final return is the interquartile "
            "mean over seeds, and the other figures are medians."
        )
        yield "Set-up (making the agent, compiling) is not in the other times."
        for name in self._baselines():
            yield f"{name} does not learn, so it was only evaluated."
        for name in self.names:
            runs = self._runs_of(name)
            seeds = [run.setup.get("seed") for run in runs]
            if len(runs) > 1 and len(set(seeds)) == 1 and seeds[0] is not None:
                yield (
                    f"{name} was made with seed {seeds[0]} every time, so its runs are not "
                    "independent. Pass on the seed that make_agent is given."
                )
            steps = max((run.steps for run in runs), default=0)
            if steps > self.total_timesteps:
                yield (
                    f"{name} finished its last rollout, so its final return is after "
                    f"{steps:,} steps ({steps / self.total_timesteps - 1:.1%} over the budget)."
                )
        if self.reused:
            yield f"{self.reused} of {len(self.runs)} runs were kept from before, with their times."
        for failure in self.failures:
            yield f"{failure.name} failed with seed {failure.seed}: {failure.error:.300}"

    def to_csv(self, path: str | os.PathLike[str], per_run: bool = False) -> None:
        """Write `summary`, or else `per_run`. A figure that does not exist is left empty."""
        path, rows = Path(path).expanduser(), self.per_run() if per_run else self.summary()
        cells = [list(rows[0]), *([_csv_cell(value) for value in row.values()] for row in rows)]
        with replacing(path) as new, new.open("w", newline="", encoding="utf-8") as file:
            # Quoted, so that no part of a name starts a cell where ";" is taken as the separator.
            csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(cells)

    def plot(self, axes: Any = None) -> Any:
        """Draw the training returns against steps and against seconds. Returns the two axes.

        A baseline is a dashed line at its final return.
        """
        levels = {name: [r.final_return for r in self._runs_of(name)] for name in self._baselines()}
        groups = {name: [r for r in self._runs_of(name) if len(r.returns)] for name in self.names}
        groups = {name: runs for name, runs in groups.items() if runs}
        if not (groups or levels):
            raise ValueError("there is nothing to plot: no run finished a training episode")
        if axes is None:
            pyplot = require("matplotlib.pyplot", "viz")
            _, axes = pyplot.subplots(1, 2, figsize=(11, 4), sharey=True, layout="constrained")
        for ax, (label, key) in zip(axes, _X_AXES.items(), strict=True):
            curves = {name: [(vars(r)[key], r.returns) for r in groups[name]] for name in groups}
            for colour, (name, finals) in enumerate(levels.items(), len(curves)):
                level = interquartile_mean(np.array(finals))
                ax.axhline(level, color=f"C{colour}", linestyle="--", label=as_label(name))
            if curves:
                plot_learning_curves(curves, x=label, window=self.window, ax=ax)
            ax.set(xlabel=label, ylabel="return")
            lines = list(ax.lines)[-len(levels) - len(curves) :]
            if self.threshold is not None:
                ax.axhline(self.threshold, color="grey", linestyle=":", linewidth=1)
        axes[0].legend([], []).remove()  # One legend, beside the curves, serves both axes.
        add_to_legend(axes[1], lines, loc="upper left", bbox_to_anchor=(1, 1))
        axes[0].locator_params(axis="x", nbins=5)
        axes[1].set_xscale("log")  # Agents can differ a hundredfold in speed.
        return axes
