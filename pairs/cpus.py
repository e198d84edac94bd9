"""How many threads to start. A container or a job scheduler may allow far fewer CPUs than the machine has."""

import os

from joblib import cpu_count


def usable_cpus() -> int:
    """The CPUs within this process's affinity and its container's quota."""
    return cpu_count()


def compute_threads() -> int:
    """For arithmetic, which gains nothing from hyper-threading: ``OMP_NUM_THREADS``, or else the usable cores."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return (int(asked) if asked.isdecimal() else 0) or cpu_count(only_physical_cores=True)
