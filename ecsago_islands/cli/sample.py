"""Writes a subset of a result's rows that is balanced over its tree."""

import numpy as np

from ..analysis.balancing import balanced_sample
from ..analysis.tables import names_of
from ..preprocess.cleaning import SKIPPED
from ..results.result_rows import ResultRows
from ..results.tables import id_heading, read_rows, writer_for
from .commands import SampleArguments
from .outputs import at_level, listed, print_lines, result_and_draft


def sample_job(job: SampleArguments) -> None:
    write = writer_for(job.output)
    result, draft = result_and_draft(job, *filter(None, [job.without]))
    result.tree_model("sample")
    tree = (result := at_level(result, job)).tree_model("sample").tree
    stored = ResultRows(job.result, result)
    leaves = stored.whole("leaves")
    if job.without:
        leaves[read_rows(job.without, result.rows)] = SKIPPED
    seed = result.config.seed if job.config.seed is None else job.config.seed
    scores, rng = stored.whole("outlier_scores"), np.random.default_rng(seed)
    rows = balanced_sample(tree, leaves, scores, job.rows, job.strangest, rng)

    labels = result.labels_of(leaves[rows])
    found = {"label": labels} | ({"name": names_of(result, labels)} if result.names else {})
    if stored.id_name is not None:
        found = {id_heading(stored.id_name, ["row", *found]): stored.ids_at(rows)} | found
    with draft.writing() as scratch:
        write(scratch, [{"row": rows} | found])
    sizes = np.bincount(labels[labels >= 0], minlength=len(result.sizes))
    lines = {
        "rows": f"{len(rows):,} of {result.rows:,}",
        "by cluster": listed([f"{n:,}" for n in sizes]),
    }
    print_lines(lines | {"sample": str(draft.path)})
