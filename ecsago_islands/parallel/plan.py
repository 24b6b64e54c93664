"""Chooses the layout, and whether rows stay on the device or stream through it."""

import bisect
from dataclasses import dataclass, replace

from ..backends.device import ROW_GRAIN
from ..config import Config
from ..utils.errors import InputError
from .free_memory import FreeMemory
from .memory_needs import CUDA_CONTEXT, Needs, needs
from .rows import cuts

GB = 1e9
USABLE = 0.9  # of the memory that is free
BLOCK_VALUES = range(26, 17, -1)  # a streamed block holds 2 to the power of one of these
HELD_COPIES = (
    4  # of a drawn row: the sample, the graph, its Gaussian, and their float16 and anchors
)
LEAST_HELD = 1 << 14


@dataclass(frozen=True)
class Plan:
    layout: str
    share: int  # the most rows that a rank holds
    block_rows: int  # 0 if they stay on the device
    needs: Needs


def make_plan(config: Config, shape: tuple[int, int], ranks: int, free: FreeMemory) -> Plan:
    """The quickest plan that fits. `config` has its backend and islands."""
    islands = config.islands or ranks
    if config.layout == "sharded" and islands < ranks:
        raise InputError(
            f"with layout sharded each rank searches its own rows, so {ranks} ranks need at least "
            f"{ranks} islands, not {islands}"
        )
    if (width := config.components or shape[1]) > shape[1]:
        raise InputError(f"{width:,} components are more than the input's {shape[1]:,} columns")
    layouts = [config.layout]
    if config.layout == "auto":
        layouts = ["replicated", "sharded"] if 1 < ranks <= islands else ["replicated"]

    def plan_for(rows: int, layout: str, block: int, among: int = ranks) -> Plan:
        chosen = replace(config, layout=layout)
        share = -(-rows // among) if layout == "sharded" else rows
        share = share if holds_shard(chosen) else cuts(rows, among)[1]
        return Plan(layout, share, block, needs(chosen, (rows, shape[1]), share, block))

    def plans(rows: int) -> list[Plan]:
        found = [plan_for(rows, layouts[-1], block) for block in (0, *streamed)]
        # Given the choice, replicate only what one rank could hold, so that it can replay the job.
        if layouts[1:] and not _shortage(plan_for(rows, layouts[0], 0, 1).needs, config, free):
            found.insert(0, plan_for(rows, layouts[0], 0))
        return [plan for plan in found if plan.block_rows < plan.share]

    def fitting(rows: int) -> Plan | None:
        return next((plan for plan in plans(rows) if not _shortage(plan.needs, config, free)), None)

    streamed = [block_rows(width, bits) for bits in BLOCK_VALUES]
    if plan := fitting(shape[0]):
        return plan
    most = bisect.bisect(range(1, shape[0]), False, key=lambda rows: fitting(rows) is None)
    least = min((plan.needs for plan in plans(shape[0])), key=lambda need: need.device)
    raise InputError(
        f"{shape[0]:,} rows by {width:,} do not fit, even streamed: "
        f"{_shortage(least, config, free)}. They would fit in that much"
        + (f", and {most:,} rows would fit as it is" if most else "")
    )


def held_rows(plan: Plan, config: Config, free: FreeMemory, columns: int) -> int:
    """The most that a sample or a graph may hold on the GPU. Only the run finds how large those
    grow, and beyond this they stream.
    """
    spare = max(_device_limit(config, free) - plan.needs.device, 0)
    return max(plan.needs.drawn, LEAST_HELD) + int(spare / (HELD_COPIES * 4 * columns))


def holds_shard(config: Config) -> bool:
    """Whether each rank loads all of its shard. Preset auto needs only the sample everywhere."""
    return config.layout == "sharded" or config.preset == "thesis"


def block_rows(columns: int, bits: int = BLOCK_VALUES[0]) -> int:
    return max(1, (1 << bits) // columns // ROW_GRAIN) * ROW_GRAIN


def describe(plan: Plan, config: Config, free: FreeMemory) -> dict[str, str]:
    """What --dry-run prints."""
    kept = f"streamed {plan.block_rows:,} at a time" if plan.block_rows else "all on the device"
    host = free.used + _on_host(plan.needs, config)
    lines = {
        "layout": plan.layout,
        "share": f"{plan.share:,} rows per rank, {kept}",
        "host": f"{host / GB:.2f} GB per rank, of {(free.used + free.host) / GB:.2f} GB",
    }
    if config.components:
        lines = {"components": f"{config.components:,}, which the rows are held as"} | lines
    if config.backend == "cuda":
        limit = _device_limit(config, free) + CUDA_CONTEXT
        need = plan.needs.device + CUDA_CONTEXT
        lines["gpu"] = f"{need / GB:.2f} GB per rank, of {limit / GB:.2f} GB"
    return lines


def _on_host(need: Needs, config: Config) -> float:
    return need.host + (need.device if config.backend == "cpu" else 0)


def _device_limit(config: Config, free: FreeMemory) -> float:
    return min(USABLE * free.device, (config.device_memory or float("inf")) * GB)


def _shortage(need: Needs, config: Config, free: FreeMemory) -> str:
    """What is short, if anything is."""
    for kind, wanted, limit in (
        ("host", _on_host(need, config), USABLE * free.host),
        ("device", need.device, _device_limit(config, free)),
    ):
        if wanted > limit:
            return (
                f"each rank needs {1.01 * wanted / GB:.3g} GB of {kind} memory, "
                f"and may use {max(limit, 0) / GB:.3g} GB"
            )
    return ""
