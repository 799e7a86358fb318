"""The trials of a comparison, run by joblib."""

from collections.abc import Generator

import joblib
from joblib.externals.loky import get_reusable_executor
from joblib.parallel import LokyBackend, MultiprocessingBackend, get_active_backend

from pg_agents.analysis.runs import Failure, RunResult
from pg_agents.analysis.trial import Trial, attempt


def run_trials(
    trials: list[Trial], n_jobs: int | None
) -> Generator[tuple[int, RunResult | Failure | int], None, None]:
    """Each trial's position and outcome, as it ends.

    When a worker dies, joblib drops all that is left and does not say which trial was to blame.
    So the first that is left is then tried alone.
    """
    backend, n_jobs = get_active_backend()[0], joblib.effective_n_jobs(n_jobs)
    if isinstance(backend, LokyBackend | MultiprocessingBackend) and n_jobs > 1:
        backend = LokyBackend()  # Multiprocessing cannot send a lambda.
        get_reusable_executor(reuse=True).shutdown()  # Its idle workers hold modules from before.
    return_as = "generator_unordered" if backend.supports_return_generator else "list"
    waiting, alone = dict(enumerate(trials)), False
    while waiting:
        batch = list(waiting)[: 1 if alone else None]
        parallel = joblib.Parallel(n_jobs, backend, return_as, batch_size=1, max_nbytes=None)
        try:
            for index, outcome in parallel([joblib.delayed(attempt)(i, waiting[i]) for i in batch]):
                del waiting[index]
                yield index, outcome
        except Exception as error:
            if alone:
                yield batch[0], waiting.pop(batch[0]).fail(error)
        alone = not alone
