"""A picture of demonstrations, in which a pause, a shifted action or a bad episode stands out."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, product
from typing import Any

import numpy as np
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from runner.demos.interpret.fields import parts_of
from runner.demos.interpret.recording import Recording
from runner.envs.spaces import as_chw, channels_first
from runner.reports.plots import image_of, plot_style

_EPISODES, _FEATURES, _ACTIONS = 10, 48, 24  # that get curves
_COLUMNS, _POINTS = 4, 2000
_FILMS, _FRAMES = 3, 8
_LEAST_PIXELS = 7
_CLOSE_UP = 40  # steps
_STILL = 0.02  # of the usual change in a step
_WATCHED = 256  # numbers of a large observation that tell whether it moves


@dataclass(frozen=True)
class Episodes:
    recording: Recording

    def __len__(self) -> int:
        return len(self.recording.episodes)

    @cached_property
    def parts(self) -> dict[str, np.ndarray]:
        fields = parts_of(self.recording.fields, "observations")
        return {key or "observation": field.values for key, field in fields.items()}

    @cached_property
    def images(self) -> list[str]:
        parts = self.parts.items()
        return [
            k for k, v in parts if v.ndim in (3, 4) and sorted(v.shape[1:])[-2] >= _LEAST_PIXELS
        ]

    @cached_property
    def feature_names(self) -> list[str]:
        sizes = {key: part[0].size for key, part in self.parts.items() if key not in self.images}
        return [f"{key}[{index}]" for key, size in sizes.items() for index in range(size)]

    def observed(self, key: str, number: int) -> np.ndarray:
        episode = self.recording.episodes[number]
        return self.parts[key][episode.frame : episode.frame + episode.length]

    def features(self, number: int) -> np.ndarray:
        """(T, D), without the images."""
        parts = [_flat(self.observed(k, number)) for k in self.parts if k not in self.images]
        return np.hstack([np.empty((self.recording.episodes.length[number], 0)), *parts])

    def actions(self, number: int) -> np.ndarray:
        episode, field = self.recording.episodes[number], self.recording.fields.get("actions")
        rows = slice(episode.start, episode.start + episode.length)
        return _flat(field.values[rows]).astype(float) if field else np.empty((episode.length, 0))

    @cached_property
    def pauses(self) -> np.ndarray:
        """Each episode's longest stretch of steps in which the observation hardly changes."""
        motions = [self._motion(number) for number in range(len(self))]
        moving = np.concatenate([each[each > 0] for each in motions])
        limit = _STILL * np.median(moving) if len(moving) else 0
        stretches = (groupby((each <= limit).tolist()) for each in motions)
        return np.array([max((sum(run) for _, run in each), default=0) for each in stretches])

    @cached_property
    def figures(self) -> dict[str, np.ndarray]:
        """Those that are known, with one value an episode."""
        e = self.recording.episodes
        figures = {"length": e.length, "return": e.total, "success": e.success}
        figures["longest pause"] = self.pauses
        return {name: values for name, values in figures.items() if np.isfinite(values).all()}

    @cached_property
    def shown(self) -> list[int]:
        """The least usual by each figure come first, and then others from all over the data."""
        odd = [int(np.abs(v - np.median(v)).argmax()) for v in self.figures.values() if np.ptp(v)]
        spread = np.linspace(0, len(self) - 1, _EPISODES).round().astype(int).tolist()
        return list(dict.fromkeys([*odd, *spread]))[:_EPISODES]

    @cached_property
    def _spreads(self) -> dict[str, np.ndarray]:
        samples = {key: part[:: 1 + len(part) // _POINTS] for key, part in self.parts.items()}
        return {key: _watched(part).std(0) + 1e-12 for key, part in samples.items()}

    def _motion(self, number: int) -> np.ndarray:
        scaled = [_watched(self.observed(key, number)) / s for key, s in self._spreads.items()]
        return np.abs(np.diff(np.hstack(scaled), axis=0)).clip(max=10).mean(1)


def draw_demonstrations(recording: Recording, kind: str) -> bytes:
    """The contents of an image file."""
    episodes = Episodes(recording)
    tables = {
        "features": {n: episodes.features(n) for n in sorted(episodes.shown)},
        "actions": {n: episodes.actions(n) for n in sorted(episodes.shown)},
    }
    count = tables["actions"][episodes.shown[0]].shape[1]
    names = episodes.feature_names, [f"action[{index}]" for index in range(count)]
    colours = {number: f"C{index}" for index, number in enumerate(tables["features"])}
    rows: list[tuple[float, Any, Any]] = [(2.5, _draw_figures, (episodes, colours))]
    for (title, table), own, most in zip(tables.items(), names, (_FEATURES, _ACTIONS), strict=True):
        height = 0.5 + 1.4 * -(-len(own[:most]) // _COLUMNS)
        rows += [(height, _draw_curves, (title, table, own, most, colours))] * bool(own)
    if pair := _cause_and_effect(*tables.values()):
        rows.append((2.4, _draw_close_up, (*tables.values(), *pair, names[0])))
    films = sorted(episodes.shown[:_FILMS])
    rows += [(0.4 + 1.4 * len(films), _draw_frames, (episodes, k, films)) for k in episodes.images]
    with plot_style(kind):
        heights = [height for height, _, _ in rows]
        figure = Figure(figsize=(11, sum(heights)), layout="constrained")
        panels = figure.subfigures(len(rows), squeeze=False, height_ratios=heights)[:, 0]
        for panel, (_, draw, arguments) in zip(panels, rows, strict=True):
            draw(panel, *arguments)
        return image_of(figure, kind, dpi=100)


def _draw_figures(panel: SubFigure, episodes: Episodes, colours: dict[int, str]) -> None:
    numbers, shown = np.arange(len(episodes)), list(colours)
    row = panel.subplots(1, len(episodes.figures), squeeze=False)[0]
    for axes, (name, values) in zip(row, episodes.figures.items(), strict=True):
        axes.stairs(values, np.arange(len(episodes) + 1) - 0.5, fill=True, color="0.8")
        axes.scatter(numbers[shown], values[shown], color=list(colours.values()), zorder=3)
        axes.set(title=name, xlabel="episode")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    some = f", of which {len(shown)} are drawn below" * (len(shown) < len(episodes))
    panel.suptitle(f"Episodes: {len(episodes):,}{some}")
    lines = [Line2D([], [], color=colour, label=str(n)) for n, colour in colours.items()]
    panel.legend(handles=lines, loc="outside lower center", ncols=_EPISODES)


def _draw_curves(
    panel: SubFigure,
    title: str,
    table: dict[int, np.ndarray],
    names: list[str],
    most: int,
    colours: dict[int, str],
) -> None:
    count = min(len(names), most)
    columns = min(count, _COLUMNS)
    for column, name in enumerate(names[:most]):
        axes = panel.add_subplot(-(-count // columns), columns, column + 1)
        for number, values in table.items():
            steps = np.arange(len(values))[:: 1 + len(values) // _POINTS]
            axes.plot(steps, values[steps, column], color=colours[number], linewidth=0.8)
        axes.set_title(name, fontsize="small")
        axes.tick_params(labelsize="x-small")
    which = f"The first {most} of {len(names)}" if len(names) > most else "The"
    panel.suptitle(f"{which} {title}, against the episode's step")


def _cause_and_effect(
    features: dict[int, np.ndarray], actions: dict[int, np.ndarray]
) -> tuple[int, int] | None:
    """The action and the feature whose change follows it best, in the same row or one beside."""
    long = [
        n for n, values in features.items() if len(values) > 6 and values.size * actions[n].size
    ]
    if not long:
        return None
    effects = _standardised([np.diff(features[n], 2, axis=0)[1:-1] for n in long])
    likeness = []
    for lag in (0, 1, 2):
        causes = _standardised([np.diff(actions[n], axis=0)[lag : lag - 3] for n in long])
        likeness.append(np.abs(causes.T @ effects))
    best = np.max(likeness, axis=0)
    action, feature = divmod(int(best.argmax()), best.shape[1])
    return (action, feature) if best.any() else None


def _draw_close_up(
    panel: SubFigure,
    features: dict[int, np.ndarray],
    actions: dict[int, np.ndarray],
    action: int,
    feature: int,
    names: list[str],
) -> None:
    """Around the action's largest jump."""
    jumps = {
        n: np.abs(np.diff(each[:, action], prepend=each[0, action])) for n, each in actions.items()
    }
    number = max(jumps, key=lambda n: jumps[n].max() * (len(jumps[n]) > 6))
    effects = np.diff(features[number][:, feature])
    steps = np.arange(len(effects))[max(0, jumps[number].argmax() - _CLOSE_UP // 2) :][:_CLOSE_UP]
    axes = panel.subplots()
    for own, values, label, colour, style in (
        (axes, actions[number][:, action], f"action[{action}]", "0.1", "-"),
        (axes.twinx(), effects, f"change of {names[feature]}", "tab:red", "--"),
    ):
        own.step(steps, values[steps], style, where="mid", color=colour)
        own.set_ylabel(label, color=colour, fontsize="small")
        own.grid(False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    hint = "If one is always a step behind the other, the actions may be a row off."
    panel.suptitle(f"An action and its effect in episode {number}. {hint}", fontsize="medium")


def _draw_frames(panel: SubFigure, episodes: Episodes, key: str, numbers: list[int]) -> None:
    grid = panel.subplots(len(numbers), _FRAMES, squeeze=False)
    for axes, (number, column) in zip(grid.flat, product(numbers, range(_FRAMES)), strict=True):
        frames = episodes.observed(key, number)
        step = round(column * (len(frames) - 1) / (_FRAMES - 1))
        frame = as_chw(frames[step : step + 1], channels_first(frames.shape[1:]))[0]
        in_colour = len(frame) == 3 and frame.dtype == np.uint8
        axes.imshow(frame.transpose(1, 2, 0) if in_colour else frame[-1].astype(float), cmap="gray")
        axes.set_title(f"episode {number}, step {step}", fontsize="x-small")
        axes.axis("off")
    panel.suptitle(f"Frames of {key}")


def _flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(len(values), -1)


def _watched(values: np.ndarray) -> np.ndarray:
    """(T, ·) with at most _WATCHED columns, each the sum of some neighbouring numbers."""
    rows = _flat(values)
    starts = np.arange(0, rows.shape[1], -(-rows.shape[1] // _WATCHED))
    return np.add.reduceat(rows, starts, axis=1, dtype=float)


def _standardised(parts: list[np.ndarray]) -> np.ndarray:
    values = np.concatenate(parts)
    return (values - values.mean(0)) / (values.std(0) + 1e-12)
